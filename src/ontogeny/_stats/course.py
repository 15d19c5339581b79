"""The course of a score over a run's checkpoints, and what clearly happened in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._schema.base import CONFIDENCE
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

_ENOUGH_FOR_WOBBLE = 9
WOBBLES = 3 * 2**0.5
"""Three deviations of the difference between two checkpoints."""


@dataclass(frozen=True)
class Course:
    values: Sequence[Float[np.ndarray, " rows"]]
    """At each checkpoint. Lower is better."""
    structure: Structure
    first: int = 0
    """The checkpoints before this one cannot be the best, or tie with it."""

    @cached_property
    def levels(self) -> Float[np.ndarray, " checkpoints"]:
        return np.array([self.structure.mean(each) for each in self.values])

    def rise(self, start: int, end: int, rows: np.ndarray | slice = slice(None)) -> Mean:
        """Paired, row by row."""
        return Mean.of((self.values[end].astype(float) - self.values[start])[rows], self.structure[rows])

    def rises(self, start: int, end: int, size: float = 0, tries: int = 1) -> bool:
        return self.levels[end] - self.levels[start] > size and is_clear(self.rise(start, end), size, tries)

    def follows(self, other: "Course", since: int) -> bool:
        """Whether it got worse since that checkpoint by more than half as much as the other, which did."""
        own, others = (each.levels[-1] - each.levels[since] for each in (self, other))
        return bool(own > others / 2 > 0)

    def best(self, rows: np.ndarray | slice = slice(None)) -> int:
        """Of equals, the last."""
        means = [self.structure.mean(each, rows) for each in self.values[self.first :]]
        return len(self.values) - 1 - int(np.argmin(means[::-1]))

    def ties(self, size: float) -> list[int]:
        """Those that are not clearly worse than the best by a tenth of `size`. The best may be so by luck."""
        best, count = self.best(), len(self.values)
        return [
            index for index in range(self.first, count) if not self.rises(best, index, size / 10, count - 1)
        ]

    def wobble(self, without: int | None = None) -> float:
        """The optimiser's own noise, which is real on every row and means nothing.

        It is a robust deviation from the second differences of the later half. Of only a few, most may belong
        to one real event, so then the smallest counts.
        """
        later = [level for index, level in enumerate(self.levels) if index != without]
        bends = np.abs(np.diff(later[max(0, min(len(later) // 2, len(later) - 5)) :], 2)) / 6**0.5
        return 0.0 if len(bends) < 2 else 1.48 * float(np.median(bends) if len(bends) >= 5 else bends.min())

    def worsening(
        self, chooses: Bool[np.ndarray, " rows"], size: float, tries: int = 1, never_noise: float = np.inf
    ) -> tuple[int, Mean] | None:
        """The best checkpoint on the rows that choose and, if it is clear on the others, the rise since.

        A few checkpoints cannot tell the wobble from the rise's own bends, so there `never_noise` caps it.
        """
        best, noise = self.best(chooses), WOBBLES * self.wobble()
        rise = self.rise(best, -1, ~chooses)
        least = max(size, min(noise, never_noise) if len(self.values) < _ENOUGH_FOR_WOBBLE else noise)
        return (best, rise) if is_clear(rise, least, tries) else None

    def spike_size(self, gains: np.ndarray, size: float) -> float:
        """The least jump that is a spike: `size`, and a tenth of the best gain over the baseline."""
        return max(size, 0.1 * gains.max())

    def spikes(self, gains: np.ndarray, size: float) -> list[int]:
        """The checkpoints that jump above the one before, significantly and beyond the optimiser's noise.

        A quarter of the best gain must have been made by then, since a model's early choices come and go.
        """
        count, least = len(self.values), self.spike_size(gains, size)
        return [
            index
            for index in range(1, count)
            if gains[index - 1] >= gains.max() / 4
            and self.rises(index - 1, index, max(least, WOBBLES * self.wobble(without=index)), count)
        ]


def is_clear(mean: Mean, size: float = 0, tries: int = 1) -> bool:
    """Whether it is above `size`, and above 0 beyond doubt even if so many things were tried."""
    return mean.value > size and mean.value > mean.half_width(1 - (1 - CONFIDENCE) / tries)
