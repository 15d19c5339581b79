import numpy as np
import pytest

from ontogeny._stats.course import Course, is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

ROWS = 400
CHOOSES = np.arange(ROWS) % 2 == 0


def course(levels, noise=0.1, seed=0, **structure):
    """Rows differ far more than checkpoints do, so only a paired comparison sees anything."""
    rng = np.random.default_rng(seed)
    hardness = rng.normal(0, 5, ROWS)
    return Course([level + hardness + rng.normal(0, noise, ROWS) for level in levels], Structure(**structure))


def test_a_rise_must_be_clear_and_large_enough():
    found = course([1, 1.05])
    assert found.rises(0, 1) and not found.rises(1, 0) and not found.rises(0, 1, size=0.1)
    assert not course([1, 1.05], noise=2).rises(0, 1)


def test_more_tries_need_more_evidence():
    mean = Mean.plain(2.3, 1.0, 1000)
    assert is_clear(mean) and not is_clear(mean, tries=10) and not is_clear(mean, size=3)


def test_levels_weigh_the_rows_and_the_last_of_equals_is_best():
    found = Course(
        [np.array([0.0, 4.0])] * 2 + [np.array([3.0, 0.0])], Structure(weights=np.array([3.0, 1.0]))
    )
    assert (found.levels.tolist(), found.best()) == ([1, 1, 2.25], 1)


def test_ties_leave_out_only_what_is_clearly_worse():
    assert course([2, 1, 1.001, 1.1]).ties(size=0.05) == [1, 2]
    lasts = [9 in course([1] * 10, seed=seed).ties(size=0) for seed in range(100)]
    assert sum(lasts) >= 90


def test_the_wobble_is_the_deviation_about_a_trend():
    levels = np.linspace(9, 1, 2000) + np.random.default_rng(0).normal(0, 0.2, 2000)
    assert Course(levels[:, None], Structure()).wobble() == pytest.approx(0.2, rel=0.1)
    assert course([3, 1, 2], noise=0).wobble() == 0


def test_a_worsening_is_found_with_its_size():
    best, rise = course([3, 2, 1, 1.1, 1.2, 1.3, 1.4]).worsening(CHOOSES, size=0.05)
    assert best == 2 and rise.interval()[0] < 0.4 < rise.interval()[1]


def test_flat_and_wobbling_courses_do_not_worsen():
    flat = [course([1] * 8, noise=1, seed=seed).worsening(CHOOSES, size=0) for seed in range(100)]
    assert sum(each is not None for each in flat) <= 5
    assert course([1, 1.2] * 8).worsening(CHOOSES, size=0.05) is None


def test_a_jump_stands_out_from_the_wobble():
    for levels, expected in (([3, 2, 1, 1, 2.5, 1, 1, 1], [4]), ([1, 1.2] * 8, [])):
        # The baseline is near, so that only the wobble can rule a jump out.
        assert course(levels).spikes(max(levels) + 0.1 - np.array(levels), size=0.05) == expected
