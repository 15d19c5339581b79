"""The learning rate was far too high or too low, decayed too early, or jumped back up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ontogeny._checks.base import two_checkpoints
from ontogeny._checks.causes.activity import ACTIVITY
from ontogeny._checks.causes.base import POOR_FIT, Cause, Gain, harm_of, has_collapsed, latest, progress
from ontogeny._checks.causes.weights import WEIGHTS, Weights
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST
from ontogeny._views.words import figures, moment, percent

_RESUME = (
    "Restore the scheduler's and the optimiser's state when you resume, and let the rate decay to the end."
)


@dataclass
class LearningRate(Cause):
    """It reads how far the weights moved, and the logged rate where there is one."""

    code = "learning_rate"
    reads = (WEIGHTS, ACTIVITY)
    needs = (two_checkpoints,)
    explains = (*POOR_FIT, "dead_units", "constant_output", "double_softmax", "forgetting")

    least_growth: float = 3.0
    high_growth: float = 4.0
    harmless_growth: float = 8.0
    """Of the weights' norm. The more it grew, the less harm needs to be shown."""
    low_movement: float = 0.2
    harmless_movement: float = 0.1
    """The distance that the weights moved, relative to their first norm."""
    least_progress: float = 0.1
    """The fall of the loss over the second half, from which a run that barely moved is unfinished."""
    least_jump: float = 3.0
    """Of the logged rate, or of the weights' speed from one pair of checkpoints to the next."""
    most_late_movement: float = 0.01
    """In the last two thirds of a run that stopped early, as a fraction of all its movement."""

    def find(self, run: Evidence) -> Iterator[Finding]:
        if (
            (weights := Weights.of(run.history))
            and weights.trained.any()
            and (harm_of(run) or not has_collapsed(run))
        ):
            rules = (self._restarted, self._too_high, self._stopped, self._too_low)
            if found := next(filter(None, (rule(run, weights) for rule in rules)), None):
                yield found

    def _too_high(self, run: Evidence, weights: Weights) -> Finding | None:
        # A first checkpoint that is already trained has most of the growth behind it.
        is_late = weights.steps[0] > 0 and (weights.is_from_scratch or _dead_share(run) > 0.9)
        growth = max(weights.growth, weights.scale if is_late else 0)
        if growth < self.least_growth:
            return None
        if growth < self.high_growth and not (weights.changed.all() and harm_of(run).ratio > 1.05):
            return None
        is_extreme = growth >= self.harmless_growth and weights.trained.sum() > 1 and _is_erratic(run)
        if not ((harm := harm_of(run)).is_possible or is_extreme):
            return None
        message = (
            f"The updates seem far too large: the weights grew to {figures(growth, 2)} times their initial "
            f"size.{_peak(run)}"
        )
        remedy = (
            "Check that every step calls optimizer.zero_grad(). If it does, divide the learning rate by 10."
        )
        found = harm.finding(message, remedy)
        # Short healthy runs of small language models reach this growth, and can trail a bigram model.
        return found if growth >= self.high_growth else replace(found, severity="caution")

    def _too_low(self, run: Evidence, weights: Weights) -> Finding | None:
        steps, movement, fall = weights.steps, weights.movement(), progress(run) or 0
        if movement * steps[-1] > self.low_movement * (steps[-1] - steps[0]) or fall <= 0 or _is_dead(run):
            return None
        harm, is_barely_moved = harm_of(run), movement < self.harmless_movement and _is_near_random(weights)
        is_unfinished = fall > self.least_progress and not run.source.is_live
        if not (harm or (is_barely_moved and (is_unfinished or harm.is_possible))):
            return None
        message = (
            f"The learning rate seems far too low: since {moment(steps[0])} the weights moved by only "
            f"{percent(movement)} of their norm, and the loss is still falling.{_peak(run)}"
        )
        return harm.finding(message, "Multiply the learning rate by 10 or more, and train again.")

    def _stopped(self, run: Evidence, weights: Weights) -> Finding | None:
        early = [at for at, step in enumerate(weights.steps) if 0 < step <= weights.steps[-1] / 3]
        if not early or weights.movement(early[-1]) >= self.most_late_movement * weights.movement():
            return None
        if _is_dead(run) or not ((harm := harm_of(run)) or (harm.is_possible and _is_near_random(weights))):
            return None
        since = weights.steps[early[-1]]
        message = (
            f"The learning rate seems to decay too early: the weights stood still after {moment(since)}."
        )
        remedy = (
            "Stretch the schedule over the whole run. One that counts epochs must not be stepped every batch."
        )
        return harm.finding(message, remedy, since)

    def _restarted(self, run: Evidence, weights: Weights) -> Finding | None:
        """Planned restarts end better than they began, so the run must end worse than before the jump."""
        if run.source.is_live or not (jump := self._jump(run, weights)):
            return None
        before, evidence, is_logged = jump
        gain = Gain.best(run, run.history.measured[run.steps.index(before)][TEST])
        if gain.sizes < 1:
            return None
        message = f"{evidence} The run did not recover: back at that checkpoint, {gain.sentence}."
        return Finding(gain.severity if is_logged else "caution", message, _RESUME, before)

    def _jump(self, run: Evidence, weights: Weights) -> tuple[int, str, bool] | None:
        """The last checkpoint before the only jump, the evidence for it, and whether that is the log's."""
        steps = weights.steps
        if trace := _rates(run):
            logged, rates = trace
            has_decayed = rates[:-1] < np.maximum.accumulate(rates)[:-1] / self.least_jump
            rises = rates[1:] > self.least_jump * rates[:-1]
            jumps = np.flatnonzero(np.diff((has_decayed & rises).astype(int), prepend=0) > 0)
            if len(jumps) != 1 or not (earlier := [each for each in steps if 0 < each <= logged[jumps[0]]]):
                return None
            told = f"from {figures(rates[jumps[0]])} back to {figures(rates[jumps[0] :].max())}"
            return earlier[-1], f"After {moment(earlier[-1])} the logged learning rate rose {told}.", True
        moved = np.array([weights.movement(at, at + 1) for at in range(len(steps) - 1)])
        speeds = moved / np.sqrt(np.diff(steps))
        ratios = speeds[1:] / speeds[:-1].clip(1e-12)
        has_slowed = speeds[:-1] < np.maximum.accumulate(speeds)[:-1] / self.least_jump
        if len(jumps := np.flatnonzero(has_slowed & (ratios > self.least_jump))) != 1:
            return None
        before = steps[jumps[0] + 1]
        evidence = (
            f"After {moment(before)} the weights moved {figures(ratios[jumps[0]], 2)} times as fast as just "
            "before, as if the learning rate's schedule had started again."
        )
        return before, evidence, False


def _rates(run: Evidence) -> tuple[np.ndarray, ...]:
    """The steps and values of the logged learning rate, or nothing."""
    if not run.setup or run.source.clock != "step":
        return ()
    trace = run.setup.training.log.learning_rate.until(run.steps[-1] or 0)
    return trace if len(trace.steps) > 1 else ()


def _peak(run: Evidence) -> str:
    return f" The logged rate peaks at {figures(rates[1].max())}." if (rates := _rates(run)) else ""


def _is_near_random(weights: Weights) -> bool:
    """Whether the weights are still about as they were initialised, which pretrained ones are not."""
    return weights.starts_random or abs(weights.scale - 1) < 0.05


def _dead_share(run: Evidence) -> float:
    found = latest(run, ACTIVITY)
    return float((found["dead"] / found["units"]).max(initial=0)) if found else 0.0


def _is_dead(run: Evidence) -> bool:
    """Weights behind dead units stand still at any rate."""
    return _dead_share(run) > 0.6


def _is_erratic(run: Evidence) -> bool:
    """Long healthy runs grow their weights too, but keep their units, and their loss falls."""
    return _dead_share(run) > 0.5 or (progress(run) or 0) < 0
