"""Setting up the probe: which rows fit, select and report."""

from dataclasses import dataclass, replace

import numpy as np

from ontogeny._api.bench import Skipped
from ontogeny._data.classes import Classes, measurements
from ontogeny._data.examples import Examples
from ontogeny._data.labelled_tables import Columns
from ontogeny._data.splits import classes_for, units_of
from ontogeny._errors import InputError
from ontogeny._measure.features import FIT, REPORT, SELECT, FeatureGauge, Target
from ontogeny._measure.intake import Intake, cost_of
from ontogeny._measure.labelled import Rows
from ontogeny._measure.reading import Reader
from ontogeny._models.forward import Predictor
from ontogeny._questions.features import ProbedRows
from ontogeny._runtime.keys import key_of
from ontogeny._schema.options import ProfileOptions
from ontogeny._stats.sampling import pick, stream
from ontogeny._stats.structure import Structure, ranks
from ontogeny._tasks.labelled import Classification, LabelledTask, Regression

FEWEST_ROWS = 24
MOST_STRATA = 10
"""So few groups are kinds of example, such as backgrounds, and no sample of a population."""
_MOST_ROWS = 8000
_FEWEST_IN_A_CELL = 4
_OPERATIONS = {"cpu": 3e12}


@dataclass(frozen=True)
class Probing:
    gauge: FeatureGauge
    rows: ProbedRows


def columns_of(options: ProfileOptions) -> Columns:
    return Columns(options.label_column, options.text_column, options.group_column, options.time_column)


def affordable_rows(predictor: Predictor, intake: Intake, examples: Examples) -> int:
    operations = _OPERATIONS.get(predictor.device.type, 1e14)
    return int(np.clip(round(operations / cost_of(predictor, intake.feed(examples)), -2), 1000, 100_000))


def probe_on(
    examples: Examples,
    intake: Intake,
    reader: Reader,
    first: Predictor,
    options: ProfileOptions,
    own: tuple[LabelledTask, Classes | None] | None = None,
    real: Rows | None = None,
) -> Probing | Skipped:
    """`own` is the model's task. With `real`, the examples are those held-out rows."""
    most = min(
        reader.affordable_rows(first, intake.feed(examples)), _MOST_ROWS if real is None else _MOST_ROWS // 2
    )
    if real is None:
        most = min(most, options.sequences or affordable_rows(first, intake, examples))
        examples = examples[pick(len(examples), most, stream(options.seed, "transfer"))]
    problem = (
        None
        if most
        else Skipped(
            "The model has no linear layer whose input could be probed.", "Name a module with --layer."
        )
    )
    found = problem or _probing(examples[:most], intake, reader, options, own, real)
    if isinstance(found, Skipped) and real is None:
        raise InputError(found.reason, found.remedy or "", "--transfer")
    return found


def _probing(
    examples: Examples,
    intake: Intake,
    reader: Reader,
    options: ProfileOptions,
    own: tuple[LabelledTask, Classes | None] | None,
    real: Rows | None,
) -> Probing | Skipped:
    too_few = Skipped(
        f"{len(examples):,} rows are too few to fit, select and report a probe.",
        f"Give {FEWEST_ROWS} labelled rows or more, with several of each class and in several groups.",
    )
    if len(examples) < FEWEST_ROWS or len(np.unique(examples.y, axis=0 if examples.y.ndim > 1 else None)) < 2:
        return too_few
    classes = classes_for(own[0].name if own and real else None, examples)
    targets = measurements(examples) if classes is None else classes.encode(examples)
    strata = (
        examples.documents
        if examples.documents is not None and len(set(examples.documents)) <= MOST_STRATA
        else None
    )
    apart = examples if strata is None else replace(examples, documents=None)
    cells = None if classes is None or strata is None else ranks(ranks(strata) * len(classes.names) + targets)
    units, rng = units_of(apart), stream(options.seed, "probe")
    by = None if classes is None else targets if cells is None else cells
    parts = units.split(len(examples), (0.5, 0.25, 0.25), rng, by)
    if classes is not None:
        # A class that was not fitted cannot be predicted, so one of its rows is moved.
        parts[
            np.unique(targets, return_index=True)[1][~np.isin(np.unique(targets), targets[parts == FIT])]
        ] = FIT
    if np.bincount(parts, minlength=3).min() < 4:
        return too_few
    own_task, own_targets = _own(examples, classes, own)
    balanced = None if cells is None or own_task is None else _balanced(cells, parts == FIT, rng)
    task = (
        Regression(targets.shape[1])
        if classes is None
        else Classification(1 if len(classes.names) == 2 else len(classes.names))
    )
    copies = (
        units.groups if units.groups is not None and len(np.unique(units.groups[parts == FIT])) > 1 else None
    )
    target = Target(real or Rows(intake.feed(examples), own_targets), task, targets, parts, copies, balanced)
    key = key_of(
        examples.key(), intake.key(examples), reader, task, own_task, own_targets, parts, copies, balanced
    )
    rows = ProbedRows(
        "transfer" if real is None else "test",
        classes.names if classes else (),
        Structure(units.groups, units.times),
        parts == SELECT,
        parts == REPORT,
        None if balanced is None else cells,
        (),
    )
    return Probing(FeatureGauge(target, reader, own_task, None, None, key), rows)


def _own(
    examples: Examples, classes: Classes | None, own: tuple[LabelledTask, Classes | None] | None
) -> tuple[LabelledTask | None, np.ndarray]:
    """The model's task and its targets, if the target's labels are the model's own."""
    if own is not None and own[1] is not None and classes is not None and own[1].knows(examples):
        return own[0], own[1].encode(examples)
    if (
        own is not None
        and own[1] is None
        and classes is None
        and measurements(examples).shape[1] == own[0].outputs
    ):
        return own[0], measurements(examples)
    return None, np.zeros(0)


def _balanced(cells: np.ndarray, fitted: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    members = [np.flatnonzero(fitted & (cells == cell)) for cell in range(cells.max() + 1)]
    count = min(map(len, members))
    chosen = np.concatenate([rng.permutation(each)[:count] for each in members])
    return np.isin(np.arange(len(cells)), chosen) if count >= _FEWEST_IN_A_CELL else None
