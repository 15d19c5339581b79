"""Whether each class is matched with its own output: no other matching may suit the model far better."""

import shlex

import numpy as np
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment

from ontogeny._data.labelled.classes import Classes
from ontogeny._questions.history import TEST, TRAIN, History
from ontogeny._schema.profile import Diagnosed
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._tasks.base import Splits
from ontogeny._views.words import percent

_MOST_CLASSES, _MOST_LISTED = 2000, 30
_MOST_LEFT = 0.5
"""Of the errors of the best checkpoint, and of the baseline."""
_SURE = np.log(2)
"""Random weights also sort distant classes in some order, but give the label over half of an even chance."""

Labels = Int[np.ndarray, " rows"]


def class_order_findings(history: History, splits: Splits) -> list[Diagnosed]:
    """From the last checkpoint, on training rows where there are any. Held-out rows must gain too."""
    task, rows = splits.task, TRAIN if splits.train else TEST
    if not task.picks_one_class or not task.classes or len(task.classes.names) > _MOST_CLASSES:
        return []
    count, scores = len(task.classes.names), history.measured[-1][rows]
    targets, outputs = scores["target"].astype(int), scores["predicted"].astype(int)
    wrong, left = targets != outputs, _errors_when_matched(targets, outputs, count)
    bar = min(splits.baseline.scores["error"].mean(), *(each.mean() for each in history[rows, "error"]))
    if not (left.mean() < _MOST_LEFT * bar and is_clear(Mean.of(wrong - left), tries=10)):
        return []
    if scores["loss"][wrong & (left == 0)].mean() < np.log(count) + _SURE:
        return []
    matching, held_out = _matching(targets, outputs, count), history.measured[-1][TEST]
    if np.mean(matching[held_out["predicted"].astype(int)] != held_out["target"]) >= held_out["error"].mean():
        return []
    message = (
        "The model's outputs seem to stand for the classes in another order. In that order, the last "
        f"checkpoint is right on {percent(1 - left.mean())} of {len(left):,} "
        f"{'training' if splits.train else 'scored'} rows, not {percent(1 - wrong.mean())}."
    )
    remedy = _remedy(task.classes, matching)
    return [history.finding("wrong_class_order", "problem", None, message, remedy)]


def _matching(targets: Labels, outputs: Labels, count: int) -> Int[np.ndarray, " outputs"]:
    """The class for each output. Where the rows do not decide, it stays."""
    table = np.eye(count) / (2 * count)
    np.add.at(table, (outputs, targets), 1)
    return linear_sum_assignment(table, maximize=True)[1]


def _errors_when_matched(targets: Labels, outputs: Labels, count: int) -> np.ndarray:
    """Each half of the rows is judged by the other's matching."""
    errors, is_even = np.zeros(len(targets)), np.arange(len(targets)) % 2 == 0
    for half in (is_even, ~is_even):
        errors[half] = _matching(targets[~half], outputs[~half], count)[outputs[half]] != targets[half]
    return errors


def _remedy(classes: Classes, matching: np.ndarray) -> str:
    names = [str(each) if classes.by_number else classes.names[each] for each in matching.tolist()]
    if len(names) <= _MOST_LISTED and not any("," in name for name in names):
        return f"Pass --labels {shlex.quote(','.join(names))} if that is how training numbered them."
    output = int(np.argmax(matching != np.arange(len(matching))))
    return (
        "Give --labels a file with a class on each line, in the order of the outputs. For example, output "
        f"{output} seems to be {names[output]!r}."
    )
