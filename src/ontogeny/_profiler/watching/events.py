"""What happened on each curve, and when: one event for one cause."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from jaxtyping import Float

from ontogeny._data.labelled.splits import halves
from ontogeny._profiler.watching.curves import Followed
from ontogeny._profiler.watching.scored import f1_shortfall
from ontogeny._questions.history import History
from ontogeny._schema.profile import Event
from ontogeny._stats.course import WOBBLES, is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits
from ontogeny._tasks.further import CLASS

LOSSES = ("forgotten", "overfitted")

_FEWEST_ROWS = 16
_SUDDEN, _DELAYED = 2.0, 3.0
"""As factors in steps: the most that a sudden gain's middle takes, and the least lag of a delayed one."""
_SAME_TIME = 2.0
_MINOR = 0.2
"""A group that loses less than this part of what another does is only named beside it."""
_NEVER_NOISE = 0.2
"""As a share of the curve's gain."""
_FOLLOWERS = ("role", "tokens")
"""Families whose targets are those of the other curves again."""


def find_events(history: History, splits: Splits, followed: list[Followed], seed: int) -> list[Event]:
    curves = [
        each
        for each in followed
        if (each.watched.family, each.watched.held_out[:1]) != ("role", followed[0].watched.held_out)
    ]
    found = [event for each in curves for event in _Reading(history, splits, each, len(curves)).events(seed)]
    families = {each.watched.name: each.watched.family for each in curves}
    return sorted(
        (event for cause in _causes(found) for event in _folded(cause, families)),
        key=lambda event: event.step,
    )


class _Reading:
    def __init__(self, history: History, splits: Splits, followed: Followed, tries: int) -> None:
        self.history, self.splits, self.followed, self.tries = history, splits, followed, tries
        self.steps, self.course = (
            np.array([each or 0 for each in history.steps], float),
            followed.held_out.course(followed.metric),
        )
        self.is_probe, self.guessed = (
            followed.watched.family == "probe",
            followed.metric.badness(followed.baseline),
        )
        self.size = (
            0.05 * np.ptp(self.course.levels)
            if self.is_probe
            else splits.size(followed.metric, self.course.levels.min())
        )
        self.judged = followed.judged(history, splits)
        if (label := followed.watched.label) is not None:
            self.guessed = f1_shortfall(splits.baseline.scores, label)
        self.gains = self.judged.structure.mean(self.guessed) - self.judged.levels

    def events(self, seed: int) -> Iterator[Event]:
        if len(self.steps) > 1 and (self.is_probe or len(self.course.values[0]) >= _FEWEST_ROWS):
            yield from filter(None, [self._gain(), None if self.is_probe else self._loss(seed)])
            yield from self._spikes()

    def _event(self, kind: str, step: float, span: Iterable[float], size: Mean) -> Event:
        return Event(
            kind=kind, curve=self.followed.watched.name, step=step, span=tuple(span), size=size.estimate()
        )

    def _over_baseline(self, index: int) -> Mean:
        return Mean.of(self.guessed - self.judged.values[index], self.judged.structure)

    def _gain(self) -> Event | None:
        """Up to the best checkpoint. What the first one already had was not learned in this run."""
        best, least = self.judged.best(), max(self.size, WOBBLES * self.judged.wobble())
        if not is_clear(gain := self._over_baseline(best), least, self.tries * len(self.steps)):
            return None
        parts = self.gains[: best + 1] / self.gains[best]
        if parts[0] >= 0.5:
            return None
        start, half, end = (reached(self.steps, parts, level) for level in (0.1, 0.5, 0.9))
        if half == self.steps[0]:
            return None
        had_plateau = ((self.steps > 0) & (self.steps <= start)).sum() >= 2
        # Slow progress after a jump would stretch the whole span, the more so the longer the run.
        low, high = (reached(self.steps, parts, level) for level in (0.2, 0.8))
        kind = "sudden" if had_plateau and high <= _SUDDEN * low else "learned"
        return self._event("delayed" if self._is_late(start, half) else kind, half, (start, end), gain)

    def _is_late(self, start: float, half: float) -> bool:
        """Whether the training rows had been learned before the held-out ones began to be."""
        if self.followed.trained is None or self.followed.watched.label is not None:
            return False
        gains = (
            self.course.structure.mean(self.guessed)
            - self.followed.trained.course(self.followed.metric).levels
        )
        if gains.max() <= self.size:
            return False
        own_half, own_end = (reached(self.steps, gains / gains.max(), level) for level in (0.5, 0.8))
        return half >= _DELAYED * max(own_half, 1) and own_end <= (start * half) ** 0.5

    def _loss(self, seed: int) -> Event | None:
        if self.splits.used.real_rows_from == "train" and not self.followed.watched.held_out[0][0].startswith(
            "eval:"
        ):
            return None
        chooses = halves(len(self.guessed), self.judged.structure, seed)
        never_noise = _NEVER_NOISE * self.gains.max() if self.followed.watched.label is None else np.inf
        found = self.judged.worsening(chooses, self.size, self.tries, never_noise)
        if found is None or not self.course.rises(best := found[0], -1, self.size):
            return None
        if self.splits.task.has_baseline and not is_clear(self._over_baseline(best)):
            return None
        kind = "overfitted" if self._kept_fitting(best) else "forgotten"
        return self._event(kind, self.steps[best], self.steps[[best, -1]], self.course.rise(best, -1))

    def _kept_fitting(self, since: int) -> bool:
        """Few training rows may hide a rise, so it must also be small beside that of the held-out rows."""
        if self.followed.trained is None or (trained := self.followed.trained.course(LOSS)).rises(since, -1):
            return False
        if self.followed.trained.course(self.followed.metric).follows(self.course, since):
            return False
        held_out = self.followed.held_out.course(LOSS)
        return trained.rise(since, -1).value <= max(held_out.rise(since, -1).value / 2, 0)

    def _spikes(self) -> Iterator[Event]:
        """Those that the very next checkpoint takes back."""
        course, least = self.judged, self.judged.spike_size(self.gains, self.size)
        for index in course.spikes(self.gains, self.size):
            if index + 1 < len(self.steps) and course.rises(index + 1, index, least):
                yield self._event(
                    "spike",
                    self.steps[index],
                    self.steps[[index - 1, index + 1]],
                    course.rise(index - 1, index),
                )


def reached(steps: np.ndarray, parts: Float[np.ndarray, " checkpoints"], level: float) -> float:
    """Where the parts pass the level for good, in log(1 + step). A lone dip takes nothing back."""
    steady = np.maximum(parts, np.minimum(np.r_[parts[0], parts[:-1]], np.r_[parts[1:], parts[-1]]))
    below = np.flatnonzero(steady[: np.flatnonzero(steady >= level)[-1]] < level)
    if not len(below):
        return float(steps[0])
    pair = slice(below[-1], below[-1] + 2)
    return float(np.expm1(np.interp(level, steady[pair], np.log1p(steps[pair]))))


def _causes(events: list[Event]) -> list[list[Event]]:
    """Gains at about one time go together, and so do spikes at one checkpoint, and losses of one kind."""
    causes: list[list[Event]] = []
    for event in events:
        if (own := next((cause for cause in causes if _go_together(cause[0], event)), None)) is None:
            causes.append(own := [])
        own.append(event)
    return causes


def _go_together(first: Event, other: Event) -> bool:
    if any(each.curve.startswith("probe:") for each in (first, other)):
        return False
    if {first.kind, other.kind} <= {"learned", "sudden", "delayed"}:
        same_kind = other.kind in (first.kind, "learned") or (first.kind, other.kind) == ("delayed", "sudden")
        return same_kind and abs(np.log((1 + first.step) / (1 + other.step))) <= np.log(_SAME_TIME)
    return first.kind == other.kind and (first.kind in LOSSES or first.step == other.step)


def _folded(cause: list[Event], families: Mapping[str, str]) -> list[Event]:
    """A few of the user's groups explain the whole set. It explains most groups, and kinds of token."""
    if cause[0].kind not in (*LOSSES, "spike"):
        return [cause[0].model_copy(update={"also": tuple(each.curve for each in cause[1:])})]
    if cause[0].kind == "spike" and all(families[each.curve] in ("tokens", CLASS) for each in cause):
        return []  # Classes trade recall in any run, and rare tokens get dearer at first.
    whole, hit = (
        [each for each in cause if each.curve == "test"],
        Counter(families[each.curve] for each in cause),
    )
    apart = [
        each
        for each in cause
        if each.kind in LOSSES and (families[each.curve] or each.curve).startswith("eval:")
    ]
    sizes = Counter(families.values())
    groups = [
        each
        for each in cause
        if (family := families[each.curve]) not in ("", *_FOLLOWERS)
        and each not in apart
        and not (whole and (family == CLASS or hit[family] > sizes[family] / 2))
    ]
    groups = [
        each
        for each in groups
        if all(
            each.size.mean >= _MINOR * other.size.mean
            for other in groups
            if families[other.curve] == families[each.curve]
        )
    ]
    rest = [each for each in cause if each not in apart]
    leads = sorted(groups, key=lambda each: -each.size.mean) or whole or rest[:1]
    also = tuple(each.curve for each in rest if each not in leads)
    return [*(each.model_copy(update={"also": also * (each is leads[0])}) for each in leads), *apart]
