"""`ontogeny.holdout`. Nothing that it imports needs torch."""

import os
from collections.abc import Sequence

import numpy as np

from ontogeny._commands.baseline import (
    ranks_well,
    warn_unless_beaten,
)
from ontogeny._commands.holdout.answer import Predictions, answer_holdout
from ontogeny._commands.holdout.schema import HoldoutAnswer, HoldoutOptions, HoldoutResult
from ontogeny._commands.output import Folder, delivered, open_out, provenance_of
from ontogeny._commands.report import Report
from ontogeny._data.columns import Table
from ontogeny._data.files import name_of
from ontogeny._data.predictions import labels_of, likely_metric, read_losses, read_truth, truths_of
from ontogeny._data.repeats import repeated_ids
from ontogeny._data.tables import LABEL_NAMES, TableSource, is_table, read_table
from ontogeny._errors import InputError
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import assume, taking_notes
from ontogeny._schema.base import Notice
from ontogeny._stats.auc import auc_values
from ontogeny._stats.structure import Structure

_UNITS = {
    "log_loss": "nats",
    "error": "error rate",
    "auc": "AUC",
    "mae": "the target's",
    "mse": "the target's, squared",
}


@taking_notes
def holdout(
    table: TableSource,
    *,
    loss_column: str | Sequence[str] | None = None,
    truth_column: str | None = None,
    prediction_column: str | Sequence[str] | None = None,
    metric: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    ordered: bool = False,
    weigh: str = "rows",
    train: TableSource | None = None,
    width: float | None = None,
    mixing_time: float | None = None,
    loss_cap: float | None = None,
    seed: int = 0,
    out: Folder | None = None,
) -> Report:
    """Give a held-out score an interval that survives ordered or grouped rows.

        report = ontogeny.holdout(frame, loss_column="new,old", group_column="patient")
        report.holdout.interval, report.holdout.difference

    Args:
        table: A path, a data frame, a dictionary of columns, or an array of losses.
        loss_column: Each row's loss, of one model or two.
        truth_column, prediction_column: Or each row's target, and the predictions of one model or two.
        metric: "mae", "mse", "error", "log_loss" or "auc". By default it is inferred.
        group_column: Rows with one value here belong together, as a patient's do.
        time_column, ordered: Numbers or dates that put the rows in order of time, or that they are in it.
        weigh: Whether "rows" or "groups" weigh the same in the mean.
        train: What the model was trained on, to check its groups for leaks.
        width: Give the rows needed for an interval this wide.
        mixing_time: For the blocking guarantee, a T with β(a) ≤ exp(−a/T) for rows a apart.
        loss_cap: Clip each loss at this. Choose it before you see the losses.
        seed, out: One seed gives one report, which is saved in the folder `out` if that is given.

    Raises:
        InputError: For bad input, with its cause and remedy.
    """
    if not isinstance(table, str | os.PathLike) and not is_table(table):
        table, loss_column = {"loss": table}, "loss"
    options = HoldoutOptions.among(locals())
    _check(options, train)
    rows = read_table(table, "the table")
    open_out(out)
    given = _read(rows, options, train)
    answer = answer_holdout(given, options)
    warn_unless_beaten(
        answer.baseline,
        "Check that each prediction stands in the row of its target, and is for the right class.",
    )
    hashes = {"rows": key_of(list(given.columns.values()), given.structure.groups, given.structure.times)}
    result = HoldoutResult(
        command="holdout",
        task=None,
        unit=_UNITS.get(given.metric, "the loss column's"),
        source=name_of(table, "of a table"),
        holdout=answer,
        warnings=_notices(answer),
        provenance=provenance_of(options, {"metric": given.metric}, hashes),
    )
    return delivered(Report(result), out)


def _check(options: HoldoutOptions, train: TableSource | None) -> None:
    from_losses, ordered = options.loss_column is not None, options.ordered or options.time_column is not None
    if from_losses and options.prediction_column:
        raise InputError("--loss-column and --prediction-column exclude each other.", "Give one.")
    if from_losses and options.metric:
        raise InputError("--metric does not apply to --loss-column.", "Leave it out.")
    if options.weigh == "groups" and not options.group_column:
        raise InputError("--weigh groups needs groups.", "Pass --group-column.")
    if train is not None and not options.group_column:
        raise InputError("--train is checked by its groups.", "Pass --group-column.")
    if options.mixing_time and not ordered:
        raise InputError("--mixing-time needs an order.", "Pass --ordered or --time-column.")
    if options.metric == "auc" and options.weigh == "groups":
        raise InputError("An AUC cannot weigh groups.", "Leave --weigh out.")
    if options.metric == "auc" and options.loss_cap:
        raise InputError("An AUC has no loss to clip.", "Leave --loss-cap out.")


def _read(table: Table, options: HoldoutOptions, train: TableSource | None) -> Predictions:
    labels: np.ndarray | None
    truth = None
    if options.loss_column is not None:
        metric = "loss"
        columns = {name: table.numbers(name) for name in _models(table, options.loss_column, "--loss-column")}
        told = options.ordered or options.time_column or options.group_column
        labels = None if told else _labels(table, options)
    elif options.truth_column is not None and options.prediction_column is not None:
        truth = table.find(options.truth_column, "--truth-column")
        names = _models(table, options.prediction_column, "--prediction-column")
        metric = options.metric or likely_metric(table, truth, names[0])
        labels = read_truth(table, truth, metric)
        columns = {name: read_losses(table, truth, labels, name, metric) for name in names}
    else:
        remedy = (
            f"Pass --loss-column, or --truth-column and --prediction-column. The columns are {table.listed}."
        )
        raise InputError("it is not said which columns to score.", remedy, table.name)
    if options.loss_cap:
        if any(losses.min() < 0 for losses in columns.values()):
            raise InputError("some losses are negative.", "--loss-cap is for losses from 0 up.", table.name)
        columns = {name: np.minimum(losses, options.loss_cap) for name, losses in columns.items()}
    groups = leaked = times = None
    if options.group_column is not None:
        groups, group_names = labels_of(table, table.find(options.group_column, "--group-column"))
        if train is not None:
            seen = read_table(train, "--train")
            leaked = np.isin(
                group_names, labels_of(seen, seen.find(options.group_column, "--group-column"))[1]
            )[groups]
    if options.time_column is not None:
        times = table.times(table.find(options.time_column, "--time-column"))
    elif options.ordered:
        times = np.arange(table.rows)
    if groups is None and times is None:
        scores = {
            name: auc_values(labels, each) if metric == "auc" and labels is not None else each
            for name, each in columns.items()
        }
        groups = _groups_from_ids(table, scores, truth)
    structure = Structure(groups, times)
    ranked = [
        name
        for name in columns
        if truth and metric in ("error", "log_loss") and _ranks(table, truth, name, structure)
    ]
    return Predictions(metric, columns, labels, structure, leaked, ranked)


def _groups_from_ids(table: Table, columns: dict[str, np.ndarray], truth: str | None) -> np.ndarray | None:
    if (found := repeated_ids(table, list(columns.values()), [truth, *columns])) is None:
        return None
    column, groups = found
    assume(
        "groups",
        f"The {table.rows:,} rows have only {groups.max() + 1:,} values of {column!r}, and rows with one "
        "value score alike, so they are taken as a group.",
        "Say so with --group-column. If they are one item under several filters or settings, score each on "
        "its own.",
        doubt="repeated_ids",
    )
    return groups


def _ranks(table: Table, truth: str, column: str, structure: Structure) -> bool:
    """Whether the column holds probabilities, and not labels, with an AUC that is clearly above chance."""
    if not table.is_numeric(column) or ((scores := table.numbers(column)) == scores.round()).all():
        return False
    return ranks_well(truths_of(table, truth, "--truth-column"), scores, structure)


def _models(table: Table, wanted: str | list[str], option: str) -> list[str]:
    """A column whose own name holds a comma is one column."""
    names = wanted if isinstance(wanted, list) else [wanted] if table.lookup(wanted) else wanted.split(",")
    found = [table.find(name, option) for name in names]
    if len(found) > 2 or len(set(found)) < len(found):
        raise InputError(
            f"{option} takes one column, or two different ones.", "Compare two models at a time."
        )
    return found


def _labels(table: Table, options: HoldoutOptions) -> np.ndarray | None:
    """Only to tell rows that are sorted by label from rows that depend on each other."""
    named = options.truth_column
    if (column := table.find(named, "--truth-column") if named else table.lookup(*LABEL_NAMES)) is None:
        return None
    try:
        return table.numbers(column) if table.is_numeric(column) else labels_of(table, column)[0]
    except InputError:
        return None


def _notices(answer: HoldoutAnswer) -> list[Notice]:
    notices = []
    if "dependent" in answer.doubts:
        message = "The rows look dependent, so this interval is too narrow. Say how they hang together."
        notices.append(Notice(code="rows_look_dependent", message=message))
    if any(leak.rows for leak in answer.leaks):
        message = (
            "Held-out groups occur in training. For a score on new groups, split by group and train again."
        )
        notices.append(Notice(code="leaked_groups", message=message))
    return notices
