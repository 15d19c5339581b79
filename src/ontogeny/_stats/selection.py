"""Scores for a choice that was made on the same rows, without the luck of the winner."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._stats.course import Course
from ontogeny._stats.sampling import stream
from ontogeny._stats.structure import Structure

FOLDS, REPEATS = 5, 4

Rule = Callable[[Course], int]
"""From the candidates' values on some rows to the place of one candidate."""


def folds(rows: int, structure: Structure, seed: int) -> list[Bool[np.ndarray, " rows"]]:
    """Each row is in REPEATS of them. Groups and stretches of time stay whole, unless there is only one."""
    rng, structure = stream(seed, "folds"), structure if structure.units(rows).any() else Structure()
    splits = (structure.split(rows, [1 / FOLDS] * FOLDS, rng) for _ in range(REPEATS))
    return [places == each for places in splits for each in np.unique(places)]


def cross_fitted(
    course: Course, rule: Rule, parts: Sequence[Bool[np.ndarray, " rows"]]
) -> Float[np.ndarray, " rows"]:
    """Each row's value under the candidates that the rule chose without that row's fold."""
    total = np.zeros(len(course.values[0]))
    for fold in parts:
        chosen = rule(Course([each[~fold] for each in course.values], course.structure[~fold]))
        total[fold] += course.values[chosen][fold]
    return total / np.sum(parts, axis=0)
