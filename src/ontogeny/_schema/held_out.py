"""What a held-out number is worth."""

from typing import Literal

from ontogeny._schema.base import Answer, Estimate, Frozen, Interval, NumberKind, RowKind


class Bound(Frozen):
    """An upper bound on the risk. Where it could not be computed, `assumptions` says what is missing."""

    name: str
    value: float | None
    vacuous: bool
    kind: NumberKind
    assumptions: str


class Leak(Frozen):
    """Held-out rows that the training data gives away."""

    kind: Literal["duplicates", "groups"]
    rows: int
    exact_rows: int | None = None
    groups: int | None = None
    without: Estimate | None
    """The score on the other rows, if enough are left."""
    searched_all: bool = True


class HeldOutScore(Answer):
    metric: str | None = None
    mean: float | None = None
    interval: Interval | None = None
    naive_interval: Interval | None = None
    """What taking the rows as independent would give."""
    rows: int | None = None
    effective_rows: float | None = None
    reliable: bool | None = None
    doubts: tuple[str, ...] = ()
    structure: RowKind | None = None
    groups: int | None = None
    assumption: str | None = None
    bounds: tuple[Bound, ...] = ()
    leaks: tuple[Leak, ...] = ()
