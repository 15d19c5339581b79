"""The tasks, and which of them a model and its data imply."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from ontogeny._data.labelled.classes import looks_measured
from ontogeny._data.labelled.sources import is_labelled
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.architectures import claimed, unsupported
from ontogeny._models.loading.pretrained import is_pretrained
from ontogeny._runtime.notes import assume
from ontogeny._tasks.base import Task
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.labelled.classification import Classification
from ontogeny._tasks.labelled.regression import Regression
from ontogeny._tasks.language.causal import Causal
from ontogeny._tasks.language.masked import Masked

_HOMES = (
    "language.causal.Causal",
    "language.masked.Masked",
    "language.seq2seq.Seq2Seq",
    "language.token_classification.TokenClassification",
    "labelled.multi_label.MultiLabel",
    "labelled.regression.Regression",
    "labelled.classification.Classification",
)
TASKS: tuple[type[Task], ...] = tuple(resolve_name(f"ontogeny._tasks.{home}") for home in _HOMES)


def choose_task(name: str | None, inputs: Inputs) -> type[Task]:
    """The named one, or else the one that claims the model, or else the one that the data suggests."""
    if named := next((task for task in TASKS if task.name == name), None):
        return named
    task, why = _claiming(inputs.first), "its architecture says"
    if (suited := next((each for each in TASKS if each.suits(inputs, task)), None)) or task is None:
        task, why = suited or _suggested(inputs), "the data and the shape of its output suggest"
    assume("the task", f"It is {task.name}, as {why}.", "If not, pass --task.")
    return task


def _claiming(first: Predictor) -> type[Task] | None:
    """A class that transformers itself defines is not guessed at."""
    model: Any = first.model
    if not is_pretrained(model):
        return None
    own = type(model).__name__ if type(model).__module__.startswith("transformers.") else None
    if (task := claimed(model.config, TASKS, own)) is None and own and first.forward is None:
        raise unsupported(own, TASKS, first.where)
    return task


def _suggested(inputs: Inputs) -> type[Task]:
    if not is_labelled(*inputs.sources.source, inputs.options.label_column):
        return Causal if inputs.options.mask_id is None else Masked
    train, width = inputs.sources.labelled[0], inputs.first_outputs[1].shape[1]
    if train.y.dtype == object or train.y.ndim > 1:
        return Regression if looks_measured(train) else Classification
    return (
        Regression
        if width == 1 and (looks_measured(train) or len(np.unique(train.y)) > 2)
        else Classification
    )
