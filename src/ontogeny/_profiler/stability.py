"""What the held-out curve says of the training itself: whether it broke down, and whether it had finished."""

from collections.abc import Iterator, Sequence

import numpy as np

from ontogeny._questions.history import REAL, SEEN, History
from ontogeny._schema.profile import CheckpointResult, Diagnosed
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits
from ontogeny._views.words import change, step

_CALMER = (
    "Lower the learning rate, warm up for longer or clip the gradients, and look at the data around that "
    "step."
)
_SPIKE, _BREAKDOWN = 0.1, 0.25
"""As parts of the run's gain over the baseline."""


def non_finite_findings(name: str, checkpoints: Sequence[CheckpointResult]) -> Iterator[Diagnosed]:
    readable = [each for each in checkpoints if each.status in ("ok", "non_finite")]
    if broken := [each.step for each in readable if each.status == "non_finite"]:
        recovers, at = readable[-1].status == "ok", "" if broken[0] is None else f" at step {step(broken[0])}"
        yield Diagnosed(
            code="instability",
            severity="caution" if recovers else "problem",
            run=name,
            step=broken[0],
            subject="test",
            message=(
                f"The model's output is not finite{at}, "
                f"{'but later checkpoints are sound' if recovers else 'and the run never recovers'}."
            ),
            remedy=f"{_CALMER} In float16, try bfloat16.",
        )


def instability_findings(history: History, splits: Splits) -> Iterator[Diagnosed]:
    """A jump in both the metric and the loss, once the model has learned something to lose."""
    metric, course = splits.metric, history.course(REAL, splits.metric, splits.structure)
    losses, levels = history.course(REAL, LOSS, splits.structure), course.levels
    gains = splits.structure.mean(metric.badness(splits.baseline.scores)) - levels
    spikes = []
    for index in course.jumps(max(splits.size(metric, levels.min()), _SPIKE * gains.max())):
        before = index - 1
        if gains[before] < max(_BREAKDOWN * gains.max(), 0) or not losses.rises(before, index):
            continue
        told = f"at step {step(history.steps[index])}: {change(metric, course, before, index)}"
        if (
            levels[index:].min() < (levels[before] + levels[index]) / 2
            and levels[-1] - levels[before] < _BREAKDOWN * gains.max()
        ):
            spikes.append((levels[index] - levels[before], index, told))
        elif levels[-1] - levels[before] >= _BREAKDOWN * gains.max() and _hit_training_rows(
            history, splits, index, gains
        ):
            yield history.finding(
                "instability", "problem", index, f"Training broke down {told}, and never recovered.", _CALMER
            )
            return
    if spikes:
        _, index, told = max(spikes)
        more = f" There are {len(spikes)} such spikes." * (len(spikes) > 1)
        yield history.finding(
            "instability", "caution", index, f"There is a spike {told}, and then recovered.{more}", _CALMER
        )


def _hit_training_rows(history: History, splits: Splits, index: int, gains: np.ndarray) -> bool:
    """Overfitting spares them. Where they are not known, only the loss of all gain tells the two apart."""
    if splits.seen is None:
        return bool(gains[-1] <= 0)
    trained = history.course(SEEN, LOSS, splits.seen.structure)
    return trained.rises(index - 1, index, splits.size(LOSS, trained.levels[index - 1]))


def improvement_findings(history: History, splits: Splits) -> Iterator[Diagnosed]:
    """From the last checkpoint before the run's last quarter, if it is not too far back to stand for it."""
    steps = np.array([each or 0 for each in history.steps])
    earlier = np.flatnonzero((steps <= 0.75 * steps[-1]) & (steps >= 0.4 * steps[-1]) & (steps > 0))
    if not len(earlier) or not splits.has_test or history.kept != len(history) - 1:
        return
    for metric in (splits.metric, LOSS):
        course = history.course(REAL, metric, splits.structure)
        if course.rises(
            -1, start := earlier[-1], max(0.2 * splits.size(metric, course.levels[-1]), course.wobble())
        ):
            message = (
                f"The run was still improving: since step {step(history.steps[start])} "
                f"{change(metric, course, start)}."
            )
            yield history.finding(
                "still_improving", "note", start, message, "Training for longer would probably help."
            )
            return
