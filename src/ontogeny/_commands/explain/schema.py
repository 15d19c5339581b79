"""Which training rows raised a curve's loss, and which lowered it."""

from ontogeny._schema.base import Answer, Estimate, Example, Frozen, Result
from ontogeny._schema.profile import DataUsed


class GroupEffect(Frozen):
    """The training rows that share a column's value, or a class."""

    name: str
    rows: int
    effect: Estimate
    """The mean over its rows. Above 0, training on them raises the curve's loss."""
    stands_out: bool
    """Whether it does significantly more harm than other rows with the same labels, by enough to matter."""


class RowEffect(Example):
    effect: float


class ExplainAnswer(Answer):
    curve: str | None
    """None if held-out rows were named in place of a curve."""
    finding: str | None = None
    """The code of the finding for which the curve was chosen, if the user named none."""
    held_out_rows: int
    steps: tuple[int | None, ...]
    weights: int
    """How many weights the gradients were taken over."""
    groups: tuple[GroupEffect, ...] = ()
    """Those that stand out and then the others, each with the most harmful first."""
    harmful: tuple[RowEffect, ...] = ()
    helpful: tuple[RowEffect, ...] = ()


class ExplainResult(Result):
    source: str
    data: DataUsed
    explain: ExplainAnswer
