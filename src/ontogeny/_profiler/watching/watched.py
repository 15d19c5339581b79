"""One curve: the rows that it follows, and the metric that it follows them by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ontogeny._profiler.watching.scored import RECALL, Scored, recalled
from ontogeny._stats.metrics import Metric
from ontogeny._tasks.further import (
    CLASS,
)

Selection = list[tuple[str, np.ndarray | slice]]
"""Rows of sets that are scored, by the set's name."""


@dataclass(frozen=True)
class Watched:
    name: str
    held_out: Selection
    trained: Selection = field(default_factory=list)
    family: str = ""
    """The column, where the curve is that of one of its values."""
    label: int | None = None
    """The class whose recall it follows."""
    metric: Metric | None = None
    """By default the run's."""
    narrow: Callable[[Scored], Scored | None] = lambda scored: scored

    def of_class(self, label: int, names: Sequence[str]) -> "Watched":
        return replace(
            self,
            name=f"class={names[label]}",
            family=CLASS,
            label=label,
            metric=RECALL,
            narrow=partial(recalled, label),
        )
