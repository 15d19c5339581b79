"""A slice of the held-out rows has far more errors than the rest."""

from collections.abc import Iterator

from ontogeny._checks.base import BuiltIn, answer_to, search_for
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.weaknesses.schema import MOST
from ontogeny._questions.weaknesses.view import scores_of
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.words import shortened

_REMEDY = (
    "Check the inputs and labels of such rows, train on more of them, or do not rely on the model there."
)


class WeakSlice(BuiltIn):
    """Reports the slices that the weaknesses question confirmed, except where classes merely meet."""

    code = "weak_slice"
    questions = ("weaknesses",)
    needs = (answer_to(*questions), search_for("slices"))

    def applies(self, run: Evidence) -> bool:
        """Images without further columns have nothing to slice by, which the answer shows."""
        if run.result is None or (found := run.result.weaknesses).status != "answered":
            return run.splits.task.scores_examples
        return any("slices" in each for each in (*found.searched, *found.unsearched))

    def judge(self, run: Evidence) -> Iterator[Finding]:
        for found in [each for each in run.answer("weaknesses").slices if not each.borderline][:MOST]:
            message = (
                f"Where {shortened(found.rule, 120)} ({found.rows:,} of {len(run.splits.test):,} held-out "
                f"rows), {scores_of(found, description_of(run.splits.task.name).row_score)}."
            )
            yield Finding("caution", message, _REMEDY, subject=found.rule)
