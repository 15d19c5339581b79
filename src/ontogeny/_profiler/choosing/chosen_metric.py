"""What --metric names, and how a task comes to be judged by it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.user_code import FunctionSource, load_function, running_user_code
from ontogeny._questions.history import TEST, History
from ontogeny._questions.measurement import Scores
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.notes import assume, warn
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.metrics import AVERAGE_PRECISION, F1, Metric
from ontogeny._stats.own_metric import NAMED, Jackknife, OwnMetric
from ontogeny._tasks.base import Pass, Splits
from ontogeny._views.words import figures, series, step

_ADDED = {
    "outputs": ("outputs", "truth", "unit", "row"),
    "probabilities": ("probabilities",),
    "residual": ("residual", "truth"),
}
"""The scores that are kept for each that a metric reads."""
_CONTRACT = "It takes (truth, outputs) as NumPy arrays, and returns one number, where higher is better."


@dataclass(frozen=True, eq=False)
class _WithAdded(Scores):
    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        task: Any = self.forward.task
        return super().compute(predictor, outputs) | task.added(outputs[0]["outputs"], self.forward.examples)


def scores_of(splits: Splits, examples: Examples, *, reusable: bool = False) -> Scores:
    """All that the run's metric and the usual ones read."""
    task = splits.task
    kind = _WithAdded if task.added_scores else Scores
    return kind(Pass(task, examples, reusable=reusable), task.kept_scores + task.added_scores)


@dataclass(frozen=True)
class _Called:
    function: Callable[..., Any]

    def __call__(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        """A part of the rows may lack what the function needs, such as a class. Then it has no value."""
        try:
            return self.strictly(truth, outputs)
        except InputError:
            return np.nan

    def strictly(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        """The function gets copies, which it may change."""
        what = f"given truth of shape {truth.shape} and outputs of shape {outputs.shape}, it"
        with running_user_code(what, _CONTRACT, "--metric"), warnings.catch_warnings(action="ignore"):
            try:
                found = self.function(truth.copy(), outputs.copy())
            except ZeroDivisionError:
                return np.nan
        with suppress(TypeError, ValueError, RuntimeError):
            number = float(found.item() if hasattr(found, "item") else found)
            return number if np.isfinite(number) else np.nan
        raise InputError(f"it returned {repr(found)[:80]}, which is not one number.", _CONTRACT, "--metric")


def metric_in(given: FunctionSource | None) -> Metric | None:
    if given is None:
        return None
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    if not callable(given) and ".py" not in str(given):
        remedy = f"Give one of {', '.join(NAMED)}, or your own as FILE.py:FUNCTION."
        raise InputError(f"--metric cannot be {str(given)[:80]!r}.", remedy)
    function = load_function(given, "--metric")
    name = getattr(getattr(function, "func", function), "__name__", "")
    return OwnMetric.of(name if name.isidentifier() else "score", Jackknife(_Called(function)))


def judged_by(splits: Splits, metric: Metric | None) -> Splits:
    """By the user's metric if there is one, and else by the task's."""
    if metric is None:
        if why := splits.task.why(splits.metric, splits.fit):
            assume("the metric", why, "To judge a profile by another, pass --metric.")
        return splits
    if not _fits(metric, splits):
        raise _misfit(metric, splits)
    task = splits.task
    if splits.task.scores_examples and not metric.can_score(splits.baseline.scores):
        splits = splits.adding(next(_ADDED[name] for name in metric.reads if name in task.offered_scores))
    if isinstance(metric, OwnMetric):
        guess = _strictly(metric, splits.baseline.scores)
        metric = replace(metric, values=replace(metric.values, undefined=0.0 if np.isnan(guess) else guess))
    if metric in (F1, AVERAGE_PRECISION) and task.picks_one_class and task.outputs <= 2:
        assumed = f"The {metric.title} is that of the class {splits.used.classes[task.rare_class]!r}."
        assume("the metric", assumed, "For the other class, give --metric a function of your own.")
    return replace(splits, metric=metric, resolved=splits.resolved | {"metric": metric.name})


def in_file_order(splits: Splits) -> Splits:
    """For rows that were found to hang together with their neighbours."""
    if not isinstance(metric := splits.metric, OwnMetric):
        return splits
    return replace(splits, metric=replace(metric, values=replace(metric.values, in_file_order=True)))


def check_values(history: History, splits: Splits) -> None:
    """The user's function must work on every checkpoint, though it may have no value on some."""
    if not isinstance(metric := splits.metric, OwnMetric):
        return
    values = np.array([_strictly(metric, each[TEST]) for each in history.measured])
    if lacking := [step(history.steps[at]) for at in np.flatnonzero(np.isnan(values))]:
        if not (values >= metric.values.undefined).any():  # One without a value would be the best.
            cause = f"it returned no finite number at step {series(lacking)}."
            raise InputError(cause, _CONTRACT, "--metric")
        warn(
            "metric_undefined",
            f"{history.name}: {metric.title} is not a finite number at step {series(lacking)}. There it "
            f"counts as {figures(metric.values.undefined)}, as for ignoring the input.",
        )
    if not metric.has_value(splits.baseline.scores):
        assumed = f"{metric.title} has no value for a model that ignores its input, so the baseline's is 0."
        assume("the metric", assumed, "Let the function return what such a model is worth.")


def _strictly(metric: OwnMetric, scores: Arrays) -> float:
    called = metric.values.function
    assert isinstance(called, _Called)
    return called.strictly(scores["truth"], scores["outputs"])


def _fits(metric: Metric, splits: Splits) -> bool:
    task = splits.task
    if isinstance(metric, AnswerMetric):
        return (
            task.answers_prompts and splits.corpus is None and (task.reads_outputs or metric is splits.metric)
        )
    judged = ("classes" if task.classifies else "values") if task.reads_outputs else "anything"
    return metric.judges in ("anything", judged) and (
        metric.can_score(splits.baseline.scores) or any(name in task.offered_scores for name in metric.reads)
    )


def _misfit(metric: Metric, splits: Splits) -> InputError:
    task, classes = splits.task, len(splits.used.classes)
    remedy = f"Give one of {', '.join(name for name, each in NAMED.items() if _fits(each, splits))}"
    if "outputs" in task.offered_scores:
        remedy += ", or your own as FILE.py:FUNCTION."
    else:
        remedy += ". To follow a function of the model itself, pass --probe."
    what = "A function as --metric" if isinstance(metric, OwnMetric) else f"--metric {metric.name}"
    count = f" with {classes:,} classes" * bool(classes)
    return InputError(f"{what} does not fit this task, which is {task.name}{count}.", remedy)
