"""What `ontogeny head` found."""

from typing import Literal

from ontogeny._commands.baseline import Baseline
from ontogeny._schema.base import Answer, Estimate, Interval, Result
from ontogeny._schema.heads import Representation, SolverName


class HeadAnswer(Answer):
    solver: SolverName
    classes: tuple[str, ...]
    features: int
    fit_rows: int
    test_rows: int
    penalty: float
    penalty_from: Literal["leave_one_out", "held_out", "given"]
    gap: float
    gap_target: float
    certified: bool
    left_out_loss: float | None
    test_loss: float
    test_loss_interval: Interval
    test_error: Estimate | None
    duplicated_rows: int
    path: tuple[tuple[float, float], ...]
    """Each penalty that was tried, with the loss by which it was judged."""
    representation: Representation | None
    baseline: Baseline | None = None
    standardised: bool = False
    """Whether the penalty is on the weights of features that are scaled to a deviation of 1."""


class HeadResult(Result):
    source: str
    head: HeadAnswer
