"""What the held-out curve says of the training itself: whether it broke down, and whether it had finished."""

from collections.abc import Iterator, Sequence

import numpy as np

from ontogeny._questions.history import TEST, TRAIN, History
from ontogeny._schema.profile import CheckpointResult, Diagnosed
from ontogeny._stats.course import WOBBLES, Course
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits
from ontogeny._views.words import change, clock, moment, step

_CALMER = (
    "Lower the learning rate, warm up for longer or clip the gradients, and look at the data around that "
    "step."
)
_SPIKE, _BREAKDOWN = 0.1, 0.25
"""As parts of the run's gain over the baseline."""
_EXPLOSION = 2


def non_finite_findings(name: str, checkpoints: Sequence[CheckpointResult]) -> Iterator[Diagnosed]:
    readable = [each for each in checkpoints if each.status in ("ok", "non_finite")]
    if broken := [each.step for each in readable if each.status == "non_finite"]:
        recovers, at = readable[-1].status == "ok", "" if broken[0] is None else f" at {moment(broken[0])}"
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
    """Sizes are parts of the gain over the baseline: a model must have learned something to lose it."""
    metric, course = splits.metric, history.course(TEST, splits.metric, splits.structure)
    gains = splits.structure.mean(metric.badness(splits.baseline.scores)) - course.levels
    size = splits.size(metric, course.levels.min())
    if gains.max() <= size:
        return
    if (index := _breakdown(history, splits, course, gains, size)) is not None:
        message = (
            f"Training broke down between {clock()}s {step(history.steps[index - 1])} and "
            f"{step(history.steps[index])}, and never recovered: {change(metric, course, index - 1)} "
            "by the end."
        )
        yield history.finding("instability", "problem", index, message, _CALMER)
    elif spikes := _spikes(history, splits, course, gains, size):
        index = max(spikes, key=lambda each: gains[each - 1] - gains[each])
        message = (
            f"There is a spike at {moment(history.steps[index])}: "
            f"{change(metric, course, index - 1, index)}, and then recovered."
        )
        more = f" It is the worst of {len(spikes)}." * (len(spikes) > 1)
        yield history.finding("instability", "caution", index, message + more, _CALMER)


def _breakdown(
    history: History, splits: Splits, course: Course, gains: np.ndarray, size: float
) -> int | None:
    """The checkpoint from which much of the gain is lost for good."""
    best, gain = course.best(), gains.max()
    if not course.rises(best, -1, least := max(size, _BREAKDOWN * gain), len(history)):
        return None
    index = int(np.flatnonzero(gain - gains <= least)[-1]) + 1
    sudden, total = gains[index - 1] - gains[index] > least, gains[-1] <= size
    if splits.train is None:
        # Overfitting spares the training rows. Without them, only a sudden loss of all gain tells.
        return index if sudden and total else None
    losses = history.course(TRAIN, LOSS, splits.train.structure).levels
    ceiling = splits.structure.mean(splits.baseline.scores["loss"])
    # The loss can explode at once while the choices only slide.
    for at in range(best + 1, index + 1):
        if losses[at] > _EXPLOSION * max(losses[at - 1], ceiling):
            index, sudden = at, True
            break
    # A run that has diverged wobbles wildly, so a loss of half the gain needs no such test.
    beyond_noise = gain - gains[-1] > min(gain / 2, WOBBLES * course.wobble(without=index))
    trained = history.course(TRAIN, splits.metric, splits.train.structure)
    hit_training = trained.rises(trained.best(), -1, least)
    return index if (sudden or total) and beyond_noise and hit_training else None


def _spikes(history: History, splits: Splits, course: Course, gains: np.ndarray, size: float) -> list[int]:
    """Jumps in both the metric and the loss, of which a later checkpoint takes back half or more."""
    losses = history.course(TEST, LOSS, splits.structure)
    return [
        index
        for index in course.jumps(max(size, _SPIKE * gains.max()))
        if gains[index - 1] > _BREAKDOWN * gains.max()
        and gains[index:].max() > (gains[index - 1] + gains[index]) / 2
        and losses.rises(index - 1, index)
    ]


def improvement_findings(history: History, splits: Splits) -> Iterator[Diagnosed]:
    """From the last checkpoint before the run's last quarter, if it is not too far back to stand for it."""
    steps = np.array([each or 0 for each in history.steps])
    earlier = np.flatnonzero((steps <= 0.75 * steps[-1]) & (steps >= 0.4 * steps[-1]) & (steps > 0))
    if not len(earlier) or not splits.has_test or history.kept != len(history) - 1:
        return
    for metric in (splits.metric, LOSS):
        course, start = history.course(TEST, metric, splits.structure), earlier[-1]
        if course.levels[-1] > course.levels[start]:
            return  # A falling loss is no gain while the metric gets worse.
        if course.rises(-1, start, max(0.2 * splits.size(metric, course.levels[-1]), course.wobble())):
            message = (
                f"The run was still improving: since {moment(history.steps[start])} "
                f"{change(metric, course, start)}."
            )
            yield history.finding(
                "still_improving", "note", start, message, "Training for longer would probably help."
            )
            return
