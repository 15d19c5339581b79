"""The tasks, and which of them a model and its data imply."""

from pkgutil import resolve_name

import numpy as np

from ontogeny._data.classes import looks_measured
from ontogeny._data.labelled import is_labelled
from ontogeny._models.architectures import claimed
from ontogeny._models.pretrained import is_pretrained
from ontogeny._tasks.base import Task
from ontogeny._tasks.causal import Causal
from ontogeny._tasks.classification import Classification
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.masked import Masked
from ontogeny._tasks.regression import Regression

_HOMES = (
    "causal.Causal",
    "masked.Masked",
    "regression.Regression",
    "classification.Classification",
)
TASKS: tuple[type[Task], ...] = tuple(resolve_name(f"ontogeny._tasks.{home}") for home in _HOMES)


def choose_task(name: str | None, inputs: Inputs) -> type[Task]:
    """The named one, or else the one that claims the model, or else the one that the data suggests."""
    named = next((task for task in TASKS if task.name == name), None)
    if task := named or (
        claimed(inputs.first.model.config, TASKS) if is_pretrained(inputs.first.model) else None
    ):
        return task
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
