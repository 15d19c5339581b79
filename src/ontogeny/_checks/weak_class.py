"""A class has a far lower recall than the others."""

from dataclasses import dataclass

from ontogeny._checks.base import BuiltIn, answer_to, worst
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.weaknesses.answer import Details
from ontogeny._questions.weaknesses.schema import MOST, ClassScore
from ontogeny._schema.profile import Severity
from ontogeny._tasks.base import Splits
from ontogeny._views.words import counted, number, percent

_STARVED = "Add training rows of this class, or sample its rows more often."
_UNLEARNED = "Check its labels, and whether the inputs hold anything that tells it from the other classes."
_SELDOM_PICKED = (
    "If its misses cost more than other errors, lower its threshold on held-out rows. Other classes will "
    "lose recall for it."
)


@dataclass
class WeakClass(BuiltIn):
    """Most data has a hardest class, which is only a note unless it is starved, unlearned or ignored."""

    code = "weak_class"
    questions = ("weaknesses",)
    needs = (answer_to(*questions),)

    unlearned_auc: float = 0.6
    starved: float = 0.25
    """A class's share of the training rows, over its share of the held-out ones."""
    hardly_found: float = 0.05
    seldom_found: float = 0.25
    """Recalls. The second counts if the class is nearly always right when picked, so picked too seldom."""
    nearly_always: float = 0.9

    def applies(self, run: Evidence) -> bool:
        return run.splits.task.scores_examples and bool(run.splits.used.classes)

    def judge(self, run: Evidence) -> list[Finding]:
        weak = [each for each in run.answer("weaknesses").classes if each.weak]
        weak.sort(key=lambda each: each.recall.mean)
        return worst((self._finding(each, run.details("weaknesses"), run.splits) for each in weak), MOST)

    def _finding(self, found: ClassScore, others: Details, splits: Splits) -> Finding:
        message = (
            f"Class {found.label} has a recall of {percent(found.recall.mean, 0)}, where other classes have "
            f"{percent(others.usual_recall[found.label], 0)}."
        )
        if found.confused_with is not None:
            message += f" It is most often taken for {found.confused_with}."
        starved, total = False, splits.used.training_rows
        if found.training_rows is not None and total:
            starved = found.training_rows / total < self.starved * found.rows / len(splits.test)
            message += f" It has {counted(found.training_rows, 'training row')} of {total:,}."
        least = self.seldom_found if (found.precision or 0) >= self.nearly_always else self.hardly_found
        severity: Severity = "caution" if starved or found.recall.mean < least else "note"
        remedy = _SELDOM_PICKED
        if found.auc is not None:
            usual, auc = others.usual_auc, f"an AUC of {number(found.auc.mean)}"
            lags = found.auc.interval[1] < usual and 1 - found.auc.mean > 1.5 * (1 - usual) + 0.01
            is_unlearned = found.auc.mean < self.unlearned_auc
            if found.training_rows == 0 or (lags and (starved or is_unlearned)):
                severity, remedy = "problem", _UNLEARNED
                message += f" A threshold alone will not mend that: it has {auc}, and others {number(usual)}."
            elif lags:
                message += (
                    f" It is harder to tell apart than the others: it has {auc}, and they {number(usual)}."
                )
                remedy = f"{_UNLEARNED} More weight would mostly move the errors to them."
            elif not is_unlearned:
                message += f" With {auc}, the model ranks it better than it picks it."
        return Finding(severity, message, _STARVED if starved else remedy, subject=f"class={found.label}")
