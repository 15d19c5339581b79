"""A slice of the held-out rows has far more errors than the rest."""

from dataclasses import dataclass

from ontogeny._checks.base import BuiltIn, answer_to, search_for, worst
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.weaknesses.schema import MOST, Slice
from ontogeny._questions.weaknesses.view import scores_of
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.words import shortened

_REMEDY = (
    "Check the inputs and labels of such rows, train on more of them, or do not rely on the model there."
)


@dataclass
class WeakSlice(BuiltIn):
    """Reports the slices that the weaknesses question confirmed, except where classes merely meet."""

    code = "weak_slice"
    questions = ("weaknesses",)
    needs = (answer_to(*questions), search_for("slices"))

    least_excess: float = 0.1
    """The share of all the error that would go if a slice of the inputs were as good as the rest."""
    least_left: float = 0.5
    """The share of the baseline's error in such a slice that the model must leave."""

    def applies(self, run: Evidence) -> bool:
        """Images without further columns have nothing to slice by, which the answer shows."""
        if run.result is None or (found := run.result.weaknesses).status != "answered":
            return run.splits.task.scores_examples
        return any("slices" in each for each in (*found.searched, *found.unsearched))

    def judge(self, run: Evidence) -> list[Finding]:
        slices = (each for each in run.answer("weaknesses").slices if not each.borderline)
        return worst((self._finding(run, each) for each in slices), MOST)

    def _finding(self, run: Evidence, found: Slice) -> Finding:
        message = (
            f"Where {shortened(found.rule, 120)} ({found.rows:,} of {len(run.splits.test):,} held-out "
            f"rows), {scores_of(found, description_of(run.splits.task.name).row_score)}."
        )
        return Finding(
            "caution" if self._does_harm(run, found) else "note", message, _REMEDY, subject=found.rule
        )

    def _does_harm(self, run: Evidence, found: Slice) -> bool:
        """A group such as a site always counts. Some range of the inputs is harder in nearly any table."""
        if (guessed := run.details("weaknesses").slice_baselines.get(found.rule)) is None:
            return True
        own, rest = (
            1 - each.mean if run.splits.used.classes else each.mean for each in (found.score, found.rest)
        )
        excess = (own - rest) * found.rows / len(run.splits.test)
        return excess > self.least_excess * (rest + excess) and own > self.least_left * guessed
