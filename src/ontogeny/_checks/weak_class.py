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


@dataclass
class WeakClass(BuiltIn):
    """A weak class is a problem if it is also ranked badly, so that no threshold can mend it."""

    code = "weak_class"
    questions = ("weaknesses",)
    needs = (answer_to(*questions),)

    bad_auc: float = 0.75
    starved: float = 0.25
    """A class's share of the training rows, over its share of the held-out ones."""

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
        severity: Severity = "caution"
        remedy = "Give it more training rows or more weight, and check its labels."
        if found.auc is not None:
            usual, auc = others.usual_auc, f"an AUC of {number(found.auc.mean)}"
            lags = found.auc.interval[1] < usual and 1 - found.auc.mean > 1.5 * (1 - usual) + 0.01
            if found.training_rows == 0 or (lags and (starved or found.auc.interval[1] < self.bad_auc)):
                severity = "problem"
                message += f" A threshold alone will not mend that: it has {auc}, and others {number(usual)}."
            elif found.auc.mean > self.bad_auc:
                message += f" With {auc}, the model ranks it better than it picks it."
                remedy = "If its misses are costly, lower its threshold, or give it more weight in training."
        return Finding(severity, message, remedy, subject=f"class={found.label}")
