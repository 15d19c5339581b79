"""What the questions are asked of."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._measure.scores import Scores
from ontogeny._schema.base import Example
from ontogeny._stats.structure import Structure, looks_dependent, ranks


@dataclass(frozen=True)
class History:
    """A run's usable checkpoints."""

    steps: list[int | None]
    scores: list[Scores]
    usable: list[bool]
    """For every checkpoint of the run."""

    def __len__(self) -> int:
        return len(self.steps)

    def spread(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """One value for every checkpoint of the run, from one for each usable one."""
        remaining = (
            None if isinstance(value, float) and not math.isfinite(value) else value for value in values
        )
        return tuple(next(remaining, None) if usable else None for usable in self.usable)

    def series(self, read: Callable[[Scores], Any]) -> tuple[float | None, ...]:
        """The mean of what `read` takes from each checkpoint."""
        return self.spread(float(np.mean(read(scores))) for scores in self.scores)


@dataclass(frozen=True)
class RealRows:
    structure: Structure
    chooses: Bool[np.ndarray, " rows"]
    """Checkpoints and temperatures are chosen on these, and judged on the others."""
    places: Int[np.ndarray, " rows"] | None = None
    """In their file."""
    labels: np.ndarray | None = None
    loss_unit: float = 1.0
    """The size of a loss that is large: 1 nat, or the targets' variance."""
    error_unit: float = 1.0

    @classmethod
    def of(
        cls,
        count: int,
        structure: Structure,
        rng: np.random.Generator,
        labels: np.ndarray | None = None,
        **more: Any,
    ) -> "RealRows":
        chooses = structure.split(count, (0.5, 0.5), rng, labels) == 0
        return cls(
            structure,
            chooses if 0 < chooses.sum() < count else np.arange(count) % 2 == 0,
            labels=labels,
            **more,
        )

    def given(self, losses: Float[np.ndarray, " rows"]) -> "RealRows":
        """Taken as ordered if nothing was said of them, and neighbours in their file have similar losses."""
        if self.structure.kind != "independent" or self.places is None:
            return self
        order = np.argsort(self.places)
        dependent = looks_dependent(losses[order], None if self.labels is None else self.labels[order])
        return replace(self, structure=Structure(times=ranks(self.places))) if dependent else self


@dataclass(frozen=True)
class SeenRows:
    structure: Structure
    places: Int[np.ndarray, " rows"]
    show: Callable[[int, bool], Example]
    """A row by its index, with or without its picture."""
    classes: tuple[str, ...] = ()
    signal_to_noise: float | None = None
