"""The model does worse than a simple one, and no other check has found out why."""

from collections.abc import Iterator
from dataclasses import dataclass

from ontogeny._checks.base import held_out_rows, training_rows
from ontogeny._checks.causes.activity import ACTIVITY
from ontogeny._checks.causes.base import Cause, harm_of, heavy_dropout, past_warm_up, progress
from ontogeny._checks.causes.reference import has_reference, reference_for
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding


def _simple_model(run: Evidence) -> str | None:
    return None if reference_for(run.splits) else "No simple model could be fitted to these inputs."


@dataclass
class Underfitting(Cause):
    """The fallback. It comes after the other causes in the registry, and is silent if one was found."""

    code = "underfitting"
    reads = (ACTIVITY,)
    needs = (training_rows, held_out_rows, past_warm_up, _simple_model)
    explains = ("no_better_than_baseline", "weak_class", "weak_slice", "still_improving")

    least_ratio: float = 1.2
    problem_ratio: float = 1.5
    """Of its held-out error to the simple model's."""
    least_progress: float = 0.05
    """The fall of the loss over the second half of the run from which more steps are the remedy."""

    def applies(self, run: Evidence) -> bool:
        return has_reference(run.splits)

    def find(self, run: Evidence) -> Iterator[Finding]:
        harm, fall, dropout = harm_of(run), progress(run), heavy_dropout(run)
        found = {code for code, own in run.found.items() if any(each.severity != "note" for each in own)}
        if dropout:
            found -= {"no_better_than_baseline"}
        if not harm or found or (harm.ratio < self.least_ratio and not dropout):
            return
        is_learning = fall is not None and fall > self.least_progress
        is_adapter = any(each.base_of for each in run.source.checkpoints)
        if dropout:
            remedy = f"Lower the dropout rate from {dropout:g} to 0.3 or less."
        elif is_learning:
            remedy = "The loss is still falling: train for several times as many steps."
        elif is_adapter:
            remedy = "The adapter may be too small: raise its rank, adapt more layers, or tune all weights."
        else:
            remedy = "Give the model more capacity: widen its narrowest layer, or train more of its weights."
        # An adapter has little capacity on purpose, so that is no fault of the run.
        is_problem = harm.ratio >= self.problem_ratio and fall is not None and not (is_learning or is_adapter)
        message = f"The model underfits, on its training rows too. {harm.sentence}"
        yield Finding("problem" if is_problem else "caution", message, remedy)
