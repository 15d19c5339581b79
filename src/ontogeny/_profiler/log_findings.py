"""What the trainer's log shows between and before the checkpoints."""

from collections.abc import Iterator

import numpy as np

from ontogeny._models.runs.training_log import Trace, TrainingLog
from ontogeny._questions.history import History
from ontogeny._schema.profile import Diagnosed, Severity
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits
from ontogeny._views.words import figures, moment

_FROM_LOG = "The trainer's log shows"
_CALMER = (
    "Lower the learning rate, warm up for longer or clip the gradients, and look at the data at that step."
)
_MOST_EXAMINED, _NEIGHBOURS, _FEWEST_BEFORE = 20, 20, 4
_SPIKE = 0.25
"""As a share of all that the training loss has fallen."""
_NOISES = 5
"""A spike is so many times the rise from one entry to the next that only one in twenty exceeds."""
_LEAST_RISE, _HARMFUL_RISE = 0.05, 0.1
"""As shares of the lowest evaluation loss."""


def log_findings(history: History, splits: Splits, log: TrainingLog) -> Iterator[Diagnosed]:
    """What the checkpoints show too is left to their own scores."""
    name, steps, judges_by_loss = history.name, [each or 0 for each in history.steps], splits.metric is LOSS
    last = log.last_step if history.steps[-1] is None else steps[-1]
    trained, held_out = log.train_loss.until(last), log.eval_loss.until(last)

    def finding(code: str, severity: Severity, step: int, message: str, remedy: str) -> Diagnosed:
        message = f"{_FROM_LOG} {message}"
        return Diagnosed(
            code=code, severity=severity, run=name, step=step, subject="test", message=message, remedy=remedy
        )

    for what, trace in (("training", trained), ("evaluation", held_out)):
        if len(broken := trace.steps[~np.isfinite(trace.values)]):
            recovers = np.isfinite(trace.values[-1])
            ending = "It recovered later." if recovers else "It never recovered."
            message = f"that the {what} loss was not finite at {moment(broken[0])}. {ending}"
            severity: Severity = "caution" if recovers or what == "evaluation" else "problem"
            yield finding("instability", severity, broken[0], message, f"{_CALMER} In float16, try bfloat16.")
    if not log.has_rewards and (spike := _spike(trained)):
        at, level = spike
        rest = float(np.median(trained.values[at + 1 :][-5:])) if at + 1 < len(trained.values) else None
        recovers = rest is not None and rest < (level + trained.values[at]) / 2
        message = (
            f"a spike at {moment(trained.steps[at])}: the training loss jumped from {figures(level)} to "
            f"{figures(trained.values[at])}, and {'then recovered' if recovers else 'did not come back'}."
        )
        is_lost = not recovers and rest is not None and rest > (level + trained.values[0]) / 2
        is_unseen = trained.steps[at] <= next(filter(None, steps), last)
        yield finding(
            "instability",
            "problem" if is_lost and is_unseen else "caution",
            trained.steps[at],
            message,
            _CALMER,
        )
    if rise := _rise(held_out, trained, steps if splits.has_test else []):
        at, lowest, final = rise
        message = (
            f"overfitting after {moment(at)}: the evaluation loss rose from {figures(lowest)} to "
            f"{figures(final)}."
        )
        remedy = (
            f"Use the checkpoint of {moment(at)}."
            if at in steps
            else f"No checkpoint from {moment(at)} is left. Train again and stop there, or save the best one."
        )
        if not judges_by_loss:
            remedy = (
                f"A classifier may only have grown overconfident, so compare its accuracy first. {remedy}"
            )
        is_harmful = judges_by_loss and final > (1 + _HARMFUL_RISE) * lowest
        yield finding("overfitting", "problem" if is_harmful else "caution", at, message, remedy)


def _spike(trace: Trace) -> tuple[int, float] | None:
    """The place of the highest jump that the log's own noise does not explain, and the level before it."""
    values = np.where(np.isfinite(trace.values), trace.values, 0)
    if len(values) <= _FEWEST_BEFORE or values.min() < 0:
        return None
    levels = np.median(np.lib.stride_tricks.sliding_window_view(values[:-1], _FEWEST_BEFORE), axis=1)
    jumps, start = values[_FEWEST_BEFORE:] - levels, values[:_FEWEST_BEFORE].max()
    least = _SPIKE * (start - levels.min())
    large = np.flatnonzero((jumps > least) & (jumps > 0.2 * levels) & (levels < start - least))
    for place in large[np.argsort(-jumps[large], kind="stable")][:_MOST_EXAMINED]:
        at, level = int(place) + _FEWEST_BEFORE, float(levels[place])
        near = np.r_[values[max(at - _NEIGHBOURS, 0) : at - 1], values[at + 2 :][:_NEIGHBOURS]]
        rises = np.r_[np.diff(values[: at - 1]), np.diff(values[at + 2 :]), 0].clip(min=0)
        noise = max(
            np.quantile(rises, 0.95), np.quantile(rises[max(at - _NEIGHBOURS, 0) :][: len(near)], 0.9)
        )
        # Where batches differ by their own size, one hard batch has many times the usual loss.
        is_erratic = np.median(np.abs(np.diff(near))) > np.median(near) / 2
        lasts = np.append(values[at + 1 :], 0)[:2].min() > values[at] / 3
        if jumps[place] > _NOISES * noise and (lasts or not is_erratic):
            return at, level
    return None


def _rise(held_out: Trace, trained: Trace, saved: list[int]) -> tuple[int, float, float] | None:
    """The step of the lowest evaluation loss, that loss and the last, if no checkpoint comes near it."""
    steps, values = (each[np.isfinite(held_out.values)] for each in held_out)
    if len(values) < 3 or values.min() <= 0:
        return None
    best, bends = int(values.argmin()), np.abs(np.diff(values[len(values) // 2 :], 2))
    noise = 3 * float(np.median(bends)) if len(bends) >= 3 else 0.0
    least = max(_LEAST_RISE * values[best], 0.02, noise)
    at_saved = np.interp([each for each in saved if each >= steps[0]], steps, values)
    if min([values[-1], *at_saved]) - values[best] <= least:
        return None
    since = trained.values[trained.steps >= steps[best]]
    if len(since) > 1 and np.median(since[len(since) // 2 :]) > np.median(since[: len(since) // 2]):
        return None  # The training loss rose as well, which is no overfitting.
    return int(steps[best]), float(values[best]), float(values[-1])
