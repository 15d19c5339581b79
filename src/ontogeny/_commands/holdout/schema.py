"""What `ontogeny holdout` found."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ontogeny._commands.baseline import (
    Baseline,
)
from ontogeny._schema.base import Estimate, Finding, Result
from ontogeny._schema.held_out import HeldOutScore
from ontogeny._schema.options import Options, Positive

Metric = Literal["mae", "mse", "error", "log_loss", "auc"]


class ModelScore(Estimate):
    column: str
    beats_baseline: bool | None = None


class PairedDifference(Estimate):
    """The first model minus the second."""

    reliable: bool


class MixingDiagnostic(Finding):
    lags: tuple[int, ...]
    beta: tuple[float, ...]
    floor: tuple[float, ...]
    """The same measure on shuffled rows."""


class RowsNeeded(Finding):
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
    """None for a column of losses. Of two models, one that beats it is enough."""


class HoldoutResult(Result):
    source: str
    holdout: HoldoutAnswer


class HoldoutOptions(Options):
    loss_column: str | Annotated[list[str], Field(min_length=1)] | None = None
    truth_column: str | None = None
    prediction_column: str | Annotated[list[str], Field(min_length=1)] | None = None
    metric: (
        Annotated[Metric, BeforeValidator(lambda name: re.sub(r"^log.?loss$", "log_loss", str(name).lower()))]
        | None
    ) = None
    group_column: str | None = None
    time_column: str | None = None
    ordered: bool = False
    weigh: Literal["rows", "groups"] = "rows"
    width: Positive | None = None
    mixing_time: Positive | None = None
    loss_cap: Positive | None = None
