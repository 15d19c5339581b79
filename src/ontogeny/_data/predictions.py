"""Columns of targets and predictions to each row's loss."""

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from ontogeny._data.columns import Table, canonical, codes_of
from ontogeny._data.guards import doubt_unlabelled
from ontogeny._errors import InputError
from ontogeny._runtime.notes import assume

_LEAST_PROBABILITY = 1e-15
_NEGATIVE = {"0", "-1", "no", "n", "neg", "negative", "fail", "failed", "wrong", "incorrect", "f"}
_POSITIVE = {"1", "yes", "y", "pos", "positive", "pass", "passed", "right", "correct", "t"}


def labels_of(table: Table, column: str) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's label by its number, and the labels as they are compared."""
    codes, spelled = codes_of(table.names(column))
    names, merged = np.unique([canonical(name) for name in spelled], return_inverse=True)
    return merged[codes], names.tolist()


def truths_of(table: Table, column: str, option: str) -> np.ndarray:
    """Whether each row is positive, or passed."""
    codes, names = labels_of(table, column)
    for place, name in enumerate(names):
        if name.lower() not in _NEGATIVE | _POSITIVE:
            cause = f"{column!r} holds {name[:40]!r}, which is neither a yes nor a no."
            raise InputError(
                cause, f"Give {option} a column of 1 and 0.", table.place(int(np.argmax(codes == place)))
            )
    if "-1" in names and (others := [name for name in names if name != "-1" and name.lower() in _NEGATIVE]):
        cause = f"{column!r} holds -1 beside {others[0]}, so -1 cannot be a plain no."
        remedy = f"If -1 marks unlabelled rows, remove them. If it is a no, write it as {others[0]}."
        raise InputError(cause, remedy, table.place(int(np.argmax(codes == names.index("-1")))))
    return np.array([name.lower() in _POSITIVE for name in names])[codes]


def likely_metric(table: Table, truth: str, prediction: str) -> str:
    """Whole numbers may be classes or counts, so they decide only when there are two."""
    if not table.is_numeric(truth):
        return "log_loss" if table.is_numeric(prediction) else "error"
    targets, predictions = table.numbers(truth), table.numbers(prediction)
    is_whole = (predictions == predictions.round()).all()
    if np.isin(targets, (-1, 0, 1)).all() and 0 <= predictions.min() <= predictions.max() <= 1:
        truths_of(table, truth, "--truth-column")
        return "error" if is_whole else "log_loss"
    if np.isin(targets, (-1, 1)).all() and np.isin(predictions, (-1, 1)).all():
        return "error"
    if (targets == targets.round()).all() and is_whole:
        cause = f"{truth!r} and {prediction!r} hold whole numbers, which may be classes or counts."
        raise InputError(cause, "Pass --metric error for classes, or --metric mae for counts.", table.name)
    if np.isin(targets, (0, 1)).all() or np.isin(targets, (-1, 1)).all():
        assumed = (
            f"{prediction!r} holds no probabilities, so the two values of {truth!r} are taken for "
            "measurements."
        )
        assume(
            f"the metric of {table.name}", assumed, "For classes, pass --metric auc.", doubt="metric_in_doubt"
        )
    return "mae"


def read_truth(table: Table, column: str, metric: str) -> np.ndarray:
    if metric in ("mae", "mse"):
        return table.numbers(column)
    if metric == "error":
        return labels_of(table, column)[0]
    positive = truths_of(table, column, "--truth-column")
    if metric == "auc" and min(positive.sum(), (~positive).sum()) < 2:
        raise InputError("an AUC needs two rows of each class at least.", "Hold out more rows.", table.name)
    return positive


def read_losses(
    table: Table, truth: str, targets: np.ndarray, column: str, metric: str
) -> Float[np.ndarray, " rows"]:
    """For an AUC, the scores."""
    if metric == "error":
        return _errors(table, truth, column)
    predictions = table.numbers(column)
    if metric == "auc":
        return predictions
    if metric == "log_loss":
        _check_probabilities(table, column, predictions)
        return -np.log(np.where(targets, predictions, 1 - predictions).clip(min=_LEAST_PROBABILITY))
    return np.abs(predictions - targets) ** (2 if metric == "mse" else 1)


def _errors(table: Table, truth: str, column: str) -> np.ndarray:
    if table.is_numeric(column) and ((predictions := table.numbers(column)) != predictions.round()).any():
        _check_probabilities(table, column, predictions)
        return ((predictions > 0.5) != truths_of(table, truth, "--truth-column")).astype(float)
    (targets, classes), (named, names) = labels_of(table, truth), labels_of(table, column)
    if any(set(a) <= {"-1", "1"} and set(b) <= {"0", "1"} for a, b in ((classes, names), (names, classes))):
        return ((np.array(names) == "1")[named] != (np.array(classes) == "1")[targets]).astype(float)
    if not any(name.startswith("-") for name in names):
        doubt_unlabelled(classes, f"{truth!r} of {table.name}")
    places = pl.Series(names).replace_strict(classes, range(len(classes)), default=-1).to_numpy()
    by_case = {name.casefold() for name in classes} & {name.casefold() for name in set(names) - set(classes)}
    if by_case or (places < 0).all():
        odd = next(
            name for name in names if name not in classes and (name.casefold() in by_case or not by_case)
        )
        cause = (
            f"{column!r} holds {odd[:40]!r}, where {truth!r} has {', '.join(map(repr, classes[:5]))[:200]}."
        )
        raise InputError(cause, "Spell the labels the same in both columns.", table.name)
    return (places[named] != targets).astype(float)


def _check_probabilities(table: Table, column: str, values: np.ndarray) -> None:
    if (outside := (values < 0) | (values > 1)).any():
        row = int(outside.argmax())
        remedy = "Give the probability of the positive class, or use --metric auc for other scores."
        raise InputError(
            f"{column!r} holds {values[row]:g}, which is no probability.", remedy, table.place(row)
        )
