"""What `ontogeny holdout` found."""

from typing import Literal

from ontogeny._commands.baseline import Baseline
from ontogeny._schema.base import Estimate, Frozen, Result
from ontogeny._schema.held_out import HeldOutScore


class ModelScore(Estimate):
    column: str
    beats_baseline: bool | None = None
    rank: int | None = None
    """1 for the best score. Equal scores share a rank."""
    behind_best: Estimate | None = None
    """By how much it is worse than the best, paired. The intervals of all models hold together."""
    reliable: bool | None = None
    """Whether its own interval and that of `behind_best` are."""


class Part(Frozen):
    """The rows with one value in a column of --by."""

    name: str
    rows: int
    models: tuple[ModelScore, ...]
    reason: str | None = None
    """Why it has no scores, or why their intervals are not reliable."""


class Gate(Frozen):
    margin: float
    passed: bool
    against: str | None = None
    """The model that the first may be furthest behind."""
    worse_by: Estimate | None = None
    reason: str | None = None
    """Why nothing can be shown, whatever the interval says."""


class PairedDifference(Estimate):
    """The first model minus the second."""

    reliable: bool


class MixingDiagnostic(Frozen):
    lags: tuple[int, ...]
    beta: tuple[float, ...]
    floor: tuple[float, ...]
    """The same measure on shuffled rows."""


class RowsNeeded(Frozen):
    width: float
    rows: int | None
    for_guarantee: int | None
    """For the tightest certificate to lie within `width` of the mean."""


class HoldoutAnswer(HeldOutScore):
    models: tuple[ModelScore, ...]
    difference: PairedDifference | None
    weighs: Literal["rows", "groups"]
    mixing: MixingDiagnostic | None
    rows_needed: RowsNeeded | None
    trace: tuple[tuple[float, float], ...]
    """The mean in each stretch of rows by its middle row, or in each group by its count of rows."""
    baseline: Baseline | None = None
    """None for a column of losses. Of several models, one that beats it is enough."""
    positive_label: str | None = None
    """Of two classes that are no plain yes and no, where it matters."""
    by: tuple[Part, ...] = ()
    gate: Gate | None = None


class HoldoutResult(Result):
    source: str
    holdout: HoldoutAnswer
    failed_on: tuple[str, ...] = ()
    """`fail_if_worse`, if the gate is not passed."""
