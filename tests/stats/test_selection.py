import numpy as np
import pytest

from ontogeny._stats.course import Course
from ontogeny._stats.selection import REPEATS, cross_fitted, folds
from ontogeny._stats.structure import Structure


def test_the_best_of_equals_is_flattered_by_its_own_rows_and_not_when_cross_fitted():
    rng, parts, found = np.random.default_rng(0), folds(100, Structure(), 0), []
    for _ in range(100):
        course = Course(rng.normal(size=(10, 100)), Structure())
        found.append((course.levels.min(), cross_fitted(course, Course.best, parts).mean()))
    own, fitted = np.mean(found, axis=0)
    assert own < -0.13 and abs(fitted) < 0.03


def test_a_clear_winner_keeps_its_own_values():
    values = np.random.default_rng(1).normal(size=(3, 200)) - [[0], [2], [0]]
    found = cross_fitted(Course(values, Structure()), Course.best, folds(200, Structure(), 0))
    np.testing.assert_allclose(found, values[1])


@pytest.mark.parametrize("groups", [1, 2, 3, 30])
def test_groups_stay_whole_and_no_fold_is_everything(groups):
    members = np.arange(90) % groups
    parts = folds(90, Structure(members), 0)
    assert (np.sum(parts, axis=0) == REPEATS).all() and not any(each.all() for each in parts)
    assert groups == 1 or not any(set(members[each]) & set(members[~each]) for each in parts)
