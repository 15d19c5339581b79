from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from ontogeny._schema.options import (
    Argument,
    Flag,
    Given,
    GroupColumn,
    Names,
    OutputOptions,
    Positive,
    TimeColumn,
)

Models = Annotated[str | Annotated[list[str], Field(min_length=1)] | None, Flag("A,B,..")]


def _metric(name: object) -> str:
    """The metric's own name, whatever the letter case and spacing of the given one."""
    from ontogeny._stats.metrics import METRICS

    plain = {each.replace("_", ""): each for each in METRICS}
    if (found := plain.get("".join(filter(str.isalnum, str(name).lower())))) is None:
        raise PydanticCustomError("metric", f"It should be one of {', '.join(METRICS)}")
    return found


class HoldoutOptions(OutputOptions):
    """The options of `holdout`.

    ontogeny holdout losses.csv --loss-column loss --ordered
    ontogeny holdout test.csv --truth-column y --prediction-column new,old --group-column patient
    ontogeny holdout test.csv --truth-column y --prediction-column new,old --metric f1 --fail-if-worse 0.01
    """

    table: Annotated[Given[Any], Argument("TABLE")]
    """A row for each held-out example: CSV, TSV, Parquet or JSON Lines. In Python also a data frame, a
    dictionary of columns, or an array of losses."""
    loss_column: Models = None
    """Each row's loss: a column for each model."""
    truth_column: Annotated[str | None, Flag("NAME")] = None
    """Each row's target."""
    prediction_column: Models = None
    """Each model's predictions. A model A with a probability for each class has columns such as A_cat and
    A_dog, or a list in each cell."""
    metric: Annotated[Annotated[str, BeforeValidator(_metric)] | None, Flag("NAME")] = None
    """accuracy, error, balanced_accuracy, f1, macro_f1, auc, average_precision, log_loss, mae, mse, rmse, r2
    or loss. Default: inferred."""
    positive_label: Annotated[Annotated[str, BeforeValidator(str)] | None, Flag("LABEL")] = None
    """The class that a lone probability is for, and that F1 and average precision judge.
    Default: inferred."""
    by: Annotated[Names, Flag("COLUMN", repeats=True)] = Field(default_factory=list)
    """Rank the models for each value of this column too."""
    fail_if_worse: Annotated[Annotated[float, Field(ge=0, allow_inf_nan=False)] | None, Flag("MARGIN")] = None
    """Exit with status 3 unless the first model is shown to be at most this much worse than each other, in
    the metric's unit. The report's `gate.passed` says so too."""
    group_column: GroupColumn = None
    time_column: TimeColumn = None
    ordered: Annotated[bool, Flag()] = False
    """The rows are in order of time."""
    weigh: Annotated[Literal["rows", "groups"], Flag("rows|groups")] = "rows"
    """What weighs the same in the mean."""
    train: Annotated[Given[Any], Flag("FILE")] = None
    """What the model was trained on, to check its groups for leaks."""
    width: Annotated[Positive | None, Flag("X")] = None
    """Give the rows needed for an interval this wide."""
    mixing_time: Annotated[Positive | None, Flag("T")] = None
    """For the blocking guarantee: β(a) ≤ exp(-a/T) for rows a apart."""
    loss_cap: Annotated[Positive | None, Flag("X")] = None
    """Clip each loss at this. Choose it before you see the losses."""
