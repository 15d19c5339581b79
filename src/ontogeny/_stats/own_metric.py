"""The user's function of (truth, outputs), as a metric like the named ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Int

from ontogeny._stats.answers import ANSWER_METRICS
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import METRICS, Metric, RowScores
from ontogeny._stats.structure import Structure, ranks

PREFIX = "function:"
BLOCKS = 40
NAMED = METRICS | ANSWER_METRICS
"""The metrics that `profile` knows by name."""

Function = Callable[[np.ndarray, np.ndarray], float]
"""It gives NaN where it has no value."""


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Values whose mean is the function's, and whose spread is that of the jackknife over blocks of rows.

    A call for each row would take too long. So the first row of a block carries the influence of the whole
    block, and the other rows carry none. A block holds whole units: groups, or stretches of time.
    """

    function: Function
    undefined: float = 0.0
    """What counts where the function has no value."""
    in_file_order: bool = False
    """Whether neighbours in the file hang together."""
    known: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, scores: RowScores) -> Float[np.ndarray, " rows"]:
        key = tuple(hash(scores[name].tobytes()) for name in ("truth", "outputs", "unit"))
        if key not in self.known:
            self.known[key] = self._values(scores["truth"], scores["outputs"], self.blocks(scores))
        return self.known[key]

    def blocks(self, scores: RowScores) -> Int[np.ndarray, " rows"]:
        units = ranks(scores["row" if self.in_file_order else "unit"])
        units = units if units.any() else np.arange(len(units))
        return ranks(units * BLOCKS // (units.max() + 1))

    def _values(self, truth: np.ndarray, outputs: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        whole = self.function(truth, outputs)
        values = np.full(len(truth), self.undefined if np.isnan(whole) else whole)
        if np.isnan(whole) or len(truth) < 2:
            return values
        _, firsts, sizes = np.unique(blocks, return_index=True, return_counts=True)
        without = np.array(
            [self.function(truth[blocks != each], outputs[blocks != each]) for each in range(len(sizes))]
        )
        influence = (len(truth) - sizes) * np.nan_to_num(whole - without)
        values[firsts] += influence - sizes * influence.sum() / len(truth)
        return values


@dataclass(frozen=True)
class OwnMetric(Metric):
    values: Jackknife

    @classmethod
    def of(cls, name: str, values: Jackknife) -> "OwnMetric":
        return cls(PREFIX + name, name, values, is_share=False, is_gain=True, reads=("outputs",))

    def has_value(self, scores: RowScores) -> bool:
        return not np.isnan(self.values.function(scores["truth"], scores["outputs"]))

    def mean(self, scores: RowScores, structure: Structure) -> Mean:
        mean = super().mean(scores, structure)
        return replace(mean, degrees=min(mean.degrees, BLOCKS - 1))


def metric_named(name: str) -> Metric:
    """To show a saved score. The user's function is not saved, so its metric can score nothing."""
    return NAMED.get(name) or OwnMetric.of(name.removeprefix(PREFIX), Jackknife(lambda *_: np.nan))
