from typing import Annotated

import typer

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def holdout(
    table: Annotated[
        str, argument("TABLE", "A row for each held-out example: CSV, TSV, Parquet or JSON Lines.")
    ],
    loss_column: Annotated[str | None, option("A[,B]", "Each row's loss, of one model or two.")] = None,
    truth_column: Annotated[str | None, option("NAME", "Each row's target.")] = None,
    prediction_column: Annotated[str | None, option("A[,B]", "The predictions, of one model or two.")] = None,
    metric: Annotated[
        str | None, option("NAME", "mae, mse, error, log_loss or auc. [default: inferred]")
    ] = None,
    group_column: common.GroupColumn = None,
    time_column: common.TimeColumn = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="The rows are in order of time.")] = False,
    weigh: Annotated[str, option("rows|groups", "What weighs the same in the mean.")] = "rows",
    train: Annotated[
        str | None, option("FILE", "What the model was trained on, to check its groups for leaks.")
    ] = None,
    width: Annotated[float | None, option("X", "Give the rows needed for an interval this wide.")] = None,
    mixing_time: Annotated[
        float | None, option("T", "For the blocking guarantee: β(a) ≤ exp(-a/T) for rows a apart.")
    ] = None,
    loss_cap: common.LossCap = None,
    out: common.Out = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Give a held-out score an interval that survives ordered or grouped rows.

    \b
    Examples:
      ontogeny holdout losses.csv --loss-column loss --ordered
      ontogeny holdout test.csv --truth-column y --prediction-column new,old --group-column patient
    """
    run_command("holdout", "table", locals())
