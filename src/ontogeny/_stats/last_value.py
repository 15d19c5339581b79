"""The naive forecast for rows in time: the last value that the forecaster could know."""

import numpy as np
from jaxtyping import Float, Int

from ontogeny._stats.structure import Structure

Values = Float[np.ndarray, "rows targets"]

_MOST_ROWS, _MOST_INPUTS, _FEWEST_ROWS = 2000, 2048, 20
_SAME_SERIES = 0.9999
"""The correlation of two series' steps from which one is a copy of the other, in any unit."""


def last_values(targets: Values, structure: Structure, horizon: int = 1) -> Values | None:
    """Each row's forecast from the row `horizon` before it in its group, or from the group's first row.

    That first row gets NaN. The result is None where rows have no order, because they share a time.
    """
    if (before := _rows_before(structure)) is None:
        return None
    earlier = before
    for _ in range(horizon - 1):
        earlier = np.where(before[earlier] < 0, earlier, before[earlier])
    return np.where(before[:, None] < 0, np.nan, targets[earlier][:, _known_columns(targets, before)])


def horizon_of(inputs: np.ndarray, targets: Values, structure: Structure) -> int:
    """How many rows ahead a model forecasts: the least lag at which its target is among its inputs.

    It is 1 if no input repeats the target.
    """
    if structure.times is None or (before := _rows_before(structure)) is None:
        return 1
    groups = np.zeros(len(targets), int) if structure.groups is None else structure.groups
    rows = np.flatnonzero(groups == np.bincount(groups).argmax())
    rows = rows[np.argsort(structure.times[rows])][-_MOST_ROWS:]
    if (reach := len(rows) // 2) < _FEWEST_ROWS:
        return 1
    steps = np.diff(targets[rows, _known_columns(targets, before)[0]])
    lagged = np.column_stack([steps[reach - lag : len(steps) - lag] for lag in range(1, reach)])
    given = inputs[rows[reach:]].reshape(len(rows) - reach, -1)[:, -_MOST_INPUTS:].astype(float)
    alike = np.abs(_unit(lagged).T @ _unit(np.diff(given, axis=0))).max(axis=1)
    return 1 + int(np.argmax(alike > _SAME_SERIES))


def _unit(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0).clip(min=1e-300)


def _known_columns(targets: Values, before: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " targets"]:
    """For each target, the column of the row before that holds its series' last known value.

    Where a row holds several steps and the windows overlap, the row before holds a part of its answer.
    """
    rows = np.flatnonzero(before >= 0)[:_MOST_ROWS]
    now, then = targets[rows].T, targets[before[rows]].T
    places = {column.tobytes(): place for place, column in enumerate(now)}
    # Each column points to the one that holds the same value a row later. The chain ends at a known value.
    known = np.array([places.get(column.tobytes(), place) for place, column in enumerate(then)])
    for _ in range(len(known).bit_length()):
        known = known[known]
    return known


def _rows_before(structure: Structure) -> Int[np.ndarray, " rows"] | None:
    """The row just before each in its group, or −1."""
    if structure.times is None:
        return None
    groups = np.zeros_like(structure.times) if structure.groups is None else structure.groups
    order = np.lexsort((structure.times, groups))
    follows = np.diff(groups[order]) == 0
    if (follows & (np.diff(structure.times[order]) == 0)).any():
        return None
    before = np.full(len(order), -1)
    before[order[1:][follows]] = order[:-1][follows]
    return before
