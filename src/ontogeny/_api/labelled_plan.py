"""From a user's labelled data and a model's first checkpoint to a task, an intake and rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ontogeny._api.bench import Inputs
from ontogeny._api.probing import MOST_STRATA, affordable_rows, columns_of
from ontogeny._data.classes import Classes, looks_measured, measurements, read_names
from ontogeny._data.examples import Examples
from ontogeny._data.labelled import read_split
from ontogeny._data.splits import split_off
from ontogeny._errors import InputError
from ontogeny._measure.intake import Hints, Intake, find_intake
from ontogeny._measure.labelled import Rows
from ontogeny._measure.reading import Reader
from ontogeny._measure.survey import Claims
from ontogeny._models.forward import Predictor
from ontogeny._models.pretrained import class_names_of
from ontogeny._schema.base import Notice
from ontogeny._schema.options import ProfileOptions
from ontogeny._stats.sampling import pick, stream
from ontogeny._stats.structure import Structure
from ontogeny._tasks.labelled import Classification, LabelledTask, Regression

_FEWEST_ROWS = 4


@dataclass(frozen=True)
class LabelledPlan:
    task: LabelledTask
    classes: Classes | None
    intake: Intake
    train: Examples
    """All of the file, in random order."""
    fit: Examples
    """Those that are not real rows."""
    real: Examples
    """In random order."""
    has_test: bool
    real_sampled: bool
    has_strata: bool
    """Whether the groups are a few kinds of example that training and held-out rows share."""
    budget: int
    """The most rows to score of each set."""

    def rows(self, examples: Examples) -> Rows:
        targets = measurements(examples) if self.classes is None else self.classes.encode(examples)
        return Rows(self.intake.feed(examples), targets)

    def structure(self, examples: Examples) -> Structure:
        return (replace(examples, documents=None) if self.has_strata else examples).structure

    def notices(self) -> list[Notice]:
        notices = []
        if self.intake.guessed:
            message = f"{self.intake.description} If training did anything else to them, pass --transform."
            notices.append(Notice(code="default_scaling", message=message))
        if self.has_strata:
            message = (
                "The few groups all occur in training, so they are read as kinds of example. "
                "The intervals are for more rows of these groups, not for new groups."
            )
            notices.append(Notice(code="groups_are_strata", message=message))
        return notices


def intake_for(examples: Examples, predictor: Predictor, hints: Hints) -> Intake:
    return find_intake(examples, predictor, hints, partial(Reader().read, predictor))


def make_labelled_plan(
    inputs: Inputs, options: ProfileOptions, hints: Hints, first: Predictor
) -> LabelledPlan:
    if options.orders and max(options.orders) > 2:
        raise InputError(
            "A classifier's clones have orders 1 and 2: means and covariances.", "Leave --orders out."
        )
    data, role = inputs.source
    train, test = read_split(data, inputs.test, role, columns_of(options))
    for examples in filter(None, (train, test)):
        if len(examples) < _FEWEST_ROWS:
            raise InputError(f"it has fewer than {_FEWEST_ROWS} rows.", "Give more.", examples.name)
    intake, rng = intake_for(train, first, hints), stream(options.seed, "rows")
    task, classes = _task(train, intake, first, options, read_names(inputs.labels))
    for examples in filter(None, (train, test)):
        # An unknown label is refused before the long work, also in a row that will not be scored.
        measurements(examples) if classes is None else classes.encode(examples)
    budget = options.sequences or affordable_rows(first, intake, train)
    kinds = set(() if train.documents is None else train.documents)
    has_strata = 0 < len(kinds) <= MOST_STRATA and (
        test is None or kinds >= set(() if test.documents is None else test.documents)
    )
    train = train[rng.permutation(len(train))]
    fit, real = (
        (train, test)
        if test
        else split_off(
            replace(train, documents=None if has_strata else train.documents),
            0.2,
            rng,
            by_class=bool(classes),
        )
    )
    real, sampled = real[pick(len(real), budget, rng)], test is None or len(real) > budget
    return LabelledPlan(
        task, classes, intake, train, fit, real, test is not None, sampled, has_strata, budget
    )


def _task(
    train: Examples, intake: Intake, first: Predictor, options: ProfileOptions, names: list[str] | None
) -> tuple[LabelledTask, Classes | None]:
    outputs = Reader().read(first, intake.feed(train[:4])).outputs
    width, name = outputs.shape[1], options.task or Claims.of(first).task
    numbers = train.y.dtype != object
    many = numbers and train.y.ndim == 1 and len(np.unique(train.y)) > 2
    if name is None:
        as_classes = numbers and width > 1 and train.y.ndim == 1
        name = (
            "regression"
            if (looks_measured(train) and not as_classes) or (width == 1 and many)
            else "classification"
        )
    if name == "regression":
        if (own := measurements(train).shape[1]) != width:
            cause = f"the model has {width:,} outputs, and each row {own:,} targets."
            raise InputError(cause, "Check --label-column, or pass --task classification.", train.name)
        return Regression(width), None
    is_law = width > 1 and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
    task = Classification(width, is_law)
    own_names = class_names_of(first.model)
    return task, Classes.of_model(
        task.classes, names or (own_names if len(own_names or ()) == task.classes else None), train
    )
