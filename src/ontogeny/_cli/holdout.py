from typing import Annotated

import typer

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def holdout(
    table: Annotated[
        str, argument("TABLE", "A row for each held-out example: CSV, TSV, Parquet or JSON Lines.")
    ],
    loss_column: Annotated[str | None, option("A,B,..", "Each row's loss: a column for each model.")] = None,
    truth_column: Annotated[str | None, option("NAME", "Each row's target.")] = None,
    prediction_column: Annotated[
        str | None, option("A,B,..", "Each model's predictions: a column A, or A_CLASS for each class.")
    ] = None,
    metric: Annotated[
        str | None,
        option(
            "NAME",
            "accuracy, error, balanced_accuracy, f1, macro_f1, auc, average_precision, log_loss, mae, mse, "
            "rmse, r2 or loss. [default: inferred]",
        ),
    ] = None,
    positive_label: Annotated[
        str | None,
        option("LABEL", "The class that a lone probability, or an F1, is for. [default: inferred]"),
    ] = None,
    by: Annotated[
        list[str] | None, option("COLUMN", "Rank the models for each value of this column too. Repeatable.")
    ] = None,
    fail_if_worse: Annotated[
        float | None,
        option(
            "MARGIN",
            "Exit with 3 unless the first model is shown to be at most this much worse than each other.",
        ),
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
    redact: common.Redact = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Score and rank models on held-out rows, with intervals that survive order and groups.

    \b
    Examples:
      ontogeny holdout losses.csv --loss-column loss --ordered
      ontogeny holdout test.csv --truth-column y --prediction-column new,old --group-column patient
      ontogeny holdout test.csv --truth-column y --prediction-column new,old --metric f1 --fail-if-worse 0.01
    """
    run_command("holdout", "table", locals())
