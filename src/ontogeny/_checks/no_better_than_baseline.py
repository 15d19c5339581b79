"""No checkpoint beats the predictor that ignores its input."""

from collections.abc import Iterator

from ontogeny._checks.base import BuiltIn
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST
from ontogeny._runtime.notes import noted
from ontogeny._schema.base import Assumption
from ontogeny._views.words import score

_TOO_FEW = {
    "independent": ("rows", "more rows"),
    "grouped": ("rows from so few groups", "more groups"),
    "ordered": ("rows that resemble their neighbours", "a longer period, or more groups"),
}


class NoBetterThanBaseline(BuiltIn):
    """Reports `runs[].baseline.beaten`, which `_profiler/baseline.py` decides, since `keep` needs it too."""

    code = "no_better_than_baseline"
    voids_codes = ("overfitting", "forgetting", "weak_class", "weak_slice")
    rests_on_scores = False

    def applies(self, run: Evidence) -> bool:
        return run.splits.task.has_baseline

    def judge(self, run: Evidence) -> Iterator[Finding]:
        if not (baseline := run.result and run.result.baseline) or baseline.beaten:
            return
        history, metric, structure = run.history, run.splits.metric, run.splits.structure
        best = metric.mean(
            history.measured[history.course(TEST, metric, structure).best()][TEST], structure
        ).value
        told = (
            f"the best {metric.title} is {score(metric, best)}, and ignoring the input gives "
            f"{score(metric, baseline.score)} ({baseline.name})."
        )
        if baseline.beaten is None:
            rows, more = _TOO_FEW[structure.kind]
            message = (
                f"{len(run.splits.test):,} {rows} cannot show whether the model beats its baseline: {told}"
            )
            yield Finding("caution", message, f"Hold out {more}.")
            return
        message = f"No checkpoint clearly beats the baseline: {told}"
        if best > baseline.score if metric.higher_is_better else best < baseline.score:
            message += (
                " Random guesses can gain as much: neither its loss nor its ranking is clearly better."
                if metric.by_class
                else " That difference may be luck, or is too small to count."
            )
        yield Finding("problem", message, self._remedy(run))

    def _remedy(self, run: Evidence) -> str:
        if cause := next(filter(run.found.get, ("wrong_scaling", "wrong_class_order")), None):
            return f"Mend {cause} first: it may be the whole cause."
        remedy = (
            "Check first that the inputs reach the model as they did in training, then the labels and the "
            "learning rate."
        )
        if not run.splits.task.classifies:
            remedy += " If training scaled the targets, scale the outputs back with --forward."
        if run.splits.baseline.name == "the last value":
            remedy += (
                " If the model forecasts further ahead than one row, this baseline knows more than it does."
            )
        if guesses := " ".join(each.assumed for each in noted(Assumption)):
            remedy += f" This was assumed: {guesses}"
        return remedy
