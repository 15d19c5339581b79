"""Axes: where a value lies between the two ends, and which values get a tick."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Kind = Literal["linear", "log", "steps"]

STRETCHES: dict[Kind, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "linear": (np.asarray, np.asarray),
    "log": (lambda value: np.log(np.maximum(value, 1e-300)), np.exp),
    "steps": (lambda step: np.log1p(np.maximum(step, -0.99)), np.expm1),
}
"""Each with its inverse. The one for steps is a logarithm that has room for step 0."""


@dataclass(frozen=True)
class Scale:
    kind: Kind
    low: float
    high: float
    is_whole: bool = False

    @classmethod
    def around(cls, values: Iterable[float], kind: Kind, margin: float, *, is_whole: bool = False) -> "Scale":
        there, back = STRETCHES[kind]
        known = there([value for value in values if value > 0 or kind != "log"] or [1.0])
        room = margin * np.ptp(known) or 0.5
        return cls(kind, float(back(known.min() - room)), float(back(known.max() + room)), is_whole)

    @classmethod
    def of_steps(cls, steps: Iterable[float]) -> "Scale":
        """Linear where the checkpoints are spread evenly, and logarithmic where they crowd the start."""
        known = sorted(set(steps)) or [0]
        is_even = np.median(known) - known[0] >= 0.3 * (known[-1] - known[0])
        return cls.around(known, "linear" if is_even else "steps", 0.02, is_whole=True)

    def place(self, values: ArrayLike) -> np.ndarray:
        """From 0 to 100."""
        there, _ = STRETCHES[self.kind]
        low, high = there([self.low, self.high])
        return 100 * (there(values) - low) / (high - low)

    def ticks(self, most: int = 6) -> list[float]:
        if self.kind != "linear":
            for multiples in ((1, 2, 5), (1,)):
                round_ones = [each * 10.0**power for power in range(-30, 31) for each in multiples]
                ticks = self._within([0.0, *round_ones])
                if len(ticks) <= most + 1:
                    break
            if len(ticks) > 1:
                return ticks[:: -(-len(ticks) // (most + 2))]
        from matplotlib.ticker import MaxNLocator

        locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=self.is_whole)
        ticks = self._within(list(locator.tick_values(self.low, self.high)))
        return ticks[:: -(-len(ticks) // most) or 1]

    def _within(self, ticks: Sequence[float]) -> list[float]:
        return [
            float(tick)
            for tick in ticks
            if self.low <= tick <= self.high and not (self.is_whole and (tick < 0 or tick % 1))
        ]


def tick_label(value: float, *, percent: bool = False) -> str:
    if percent:
        return f"{100 * value:z.4g}%"
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return f"{value / size:.5g}{letter}".replace("-", "−")
    return f"{round(value, 14):z,.6g}".replace("-", "−")
