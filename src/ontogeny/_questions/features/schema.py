"""The answer to the features question."""

from typing import Any, Literal

from pydantic import Field

from ontogeny._schema.base import Answer, Estimate, Frozen, Interval, Series
from ontogeny._schema.options import Options

FIT, SELECT, REPORT = range(3)
"""The parts of the probed rows."""


class FeaturesOptions(Options):
    transfer: Any = Field(None, exclude=True)
    layer: str | None = None
    blocks: str | None = None


class Collapse(Frozen):
    """The four measures of neural collapse (Papyan, Han and Donoho 2020). Each is 0 when it is complete."""

    nc1: Series
    nc2: Series
    nc3: Series
    nc4: Series


class Block(Frozen):
    """A part of the input, shuffled across examples."""

    name: str
    drop: Series
    """How far the unchanged model's score falls."""
    last_drop: Estimate


class WorstGroup(Frozen):
    before: Series
    after: Series
    """With the head fitted again on rows that are balanced over labels and groups."""
    last_before: Estimate
    last_after: Estimate
    cells: int


class FeaturesAnswer(Answer):
    verdict: Literal["peak", "improving", "flat", "declining"] | None = None
    best_step: int | None = None
    metric: Literal["accuracy", "r2"] | None = None
    target: Literal["transfer", "test"] | None = None
    layer: str | None = None
    rows: int | None = None
    """On which the scores are reported."""
    score: Series = ()
    score_interval: tuple[Interval | None, ...] = ()
    standardised_score: Series = ()
    unchanged_score: Series = ()
    over_first: Estimate | None = None
    over_last: Estimate | None = None
    certified: bool | None = None
    rank: Series = ()
    neuron_clusters: Series = ()
    collapse: Collapse | None = None
    blocks: tuple[Block, ...] = ()
    worst_group: WorstGroup | None = None
