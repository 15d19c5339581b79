"""Columns of targets and predictions to each row's loss."""

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from ontogeny._data.columns import Table, canonical, codes_of
from ontogeny._errors import InputError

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
    return np.array([name.lower() in _POSITIVE for name in names])[codes]


def likely_metric(table: Table, truth: str, prediction: str) -> str:
    """Whole numbers may be classes or counts, so they decide only when there are two."""
    if not table.is_numeric(truth):
        return "log_loss" if table.is_numeric(prediction) else "error"
    targets, predictions = table.numbers(truth), table.numbers(prediction)
    if ((targets == 0) | (targets == 1)).all() and 0 <= predictions.min() <= predictions.max() <= 1:
        return "error" if (predictions == predictions.round()).all() else "log_loss"
    if (targets == targets.round()).all() and (predictions == predictions.round()).all():
        cause = f"{truth!r} and {prediction!r} hold whole numbers, which may be classes or counts."
        raise InputError(cause, "Pass --metric error for classes, or --metric mae for counts.", table.name)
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
