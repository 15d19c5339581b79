"""A part of the input that may decide a class, and what came of moving it between rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ontogeny._questions.weaknesses.schema import Box
from ontogeny._schema.base import Frozen

Standing = Literal["plain", "distinct", "beside", "giveaway"]
"""What the data alone says of a part: nothing, that it marks one class, that it is a stamp beside what the
class's images show, or that it tells the whole label."""
_NEEDED = {"plain": (0.5, 1.0), "distinct": (0.1, 0.75), "beside": (0.0, 0.4), "giveaway": (0.1, 0.2)}
"""Of the smaller of transplant and removal, and of their sum."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    label: int
    strength: float
    """How well it sets the class apart in the data. The strongest are tried first."""
    standing: Standing = "plain"
    mask: np.ndarray | None = None
    """Its place in a row of numbers."""
    box: Box | None = None
    stamp: bool = False
    column: int | None = None
    words: tuple[str, ...] = ()

    def suits(self, x: np.ndarray, *, has: bool) -> np.ndarray:
        """Which rows have the part, or lack it. Any row has a place, and can take another's."""
        return np.ones(len(x), bool)

    def added(self, hosts: np.ndarray, donors: np.ndarray) -> np.ndarray:
        assert self.mask is not None
        return np.where(self.mask, donors, hosts)

    def removed(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.added(own, others)

    def shown(self, row: np.ndarray) -> dict[str, str]:
        """The `text` or the `thumbnail` of a row, with the part in sight."""
        return {"text": f"{row.ravel()[self.column]:.4g}"}


def passes(transplant: float, removal: float, standing: Standing, slack: float = 1.0) -> bool:
    """The more the data singles a part out, the less of an effect shows that the model has taken it up."""
    least, in_sum = _NEEDED[standing]
    return min(transplant, removal) >= slack * least and transplant + removal > slack * in_sum


class Sample(Frozen):
    row: int
    predicted: int
    change: Literal["removed", "added"] | None
    shown: dict[str, str]


class Outcome(Frozen):
    rows: list[int]
    changed: list[bool]


class Trial(Frozen):
    """On rows that did not suggest the part."""

    label: int
    standing: Standing
    box: Box | None
    stamp: bool
    column: int | None
    words: tuple[str, ...]
    held_out: bool
    transplant: Outcome
    removal: Outcome
    samples: list[Sample]


class Giveaway(Frozen):
    """Scores on held-out rows: accuracy over classes of like size, or the share of variance explained."""

    column: int
    alone: float
    model: float
    others: float
    """Of a forest on all other columns."""
    flatters: bool
    """Whether the model clearly does far better than that forest."""
    defines: bool
    """Whether the label looks like a function of this column, which nothing else in the data bears on."""


class Shuffled(Frozen):
    column: int
    rises: list[float]
    """For each of the first rows."""


class Tried(Frozen):
    trials: tuple[Trial, ...] = ()
    giveaways: tuple[Giveaway, ...] = ()
    shuffled: tuple[Shuffled, ...] = ()
    failure: str | None = None
