"""In `diff`: NEW does not beat the predictor that ignores its input."""

from collections.abc import Iterator

from ontogeny._checks.evidence import Evidence
from ontogeny._checks.no_better_than_baseline import NoBetterThanBaseline
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST
from ontogeny._views.words import score


class NewAtBaseline(NoBetterThanBaseline):
    """Its result's baseline is judged on NEW alone. Where NEW lost against OLD is still worth reporting."""

    voids_codes = ()  # type: ignore[assignment]

    def judge(self, run: Evidence) -> Iterator[Finding]:
        if not (baseline := run.result and run.result.baseline) or baseline.beaten:
            return
        metric, structure = run.splits.metric, run.splits.structure
        old, new = (score(metric, metric.mean(each[TEST], structure).value) for each in run.history.measured)
        told = (
            f"its {metric.title} is {new}, OLD's is {old}, and ignoring the input gives "
            f"{score(metric, baseline.score)} ({baseline.name})."
        )
        if baseline.beaten is None:
            message = f"{len(run.splits.test):,} rows cannot show whether NEW beats the baseline: {told}"
            yield Finding("caution", message, "Hold out more independent rows.")
        else:
            yield Finding(
                "problem", f"NEW does not significantly beat the baseline: {told}", self._remedy(run)
            )
