import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from ontogeny._research.stats.onset import crossing_step, first_lasting
from ontogeny._stats.copies import copied_share
from ontogeny._stats.intervals import Mean, bootstrap_weights, percentile_interval
from ontogeny._stats.moments import agreement, connected
from ontogeny._stats.sampling import log_spaced
from ontogeny._stats.temperature import best_scale
from tests.planted import Planted


def test_intervals_match_scipy():
    values = np.random.default_rng(0).normal(size=300)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert Mean.of(values).interval() == pytest.approx(tuple(expected))
    resampled = bootstrap_weights(np.arange(300), 4000, np.random.default_rng(1)) @ values
    assert percentile_interval(resampled) == pytest.approx(tuple(expected), abs=0.01)


@given(st.lists(st.tuples(st.floats(-1, 2), st.booleans()), min_size=1, max_size=12))
def test_the_lasting_crossing_follows_its_definition(points):
    share, below = map(np.array, zip(*points, strict=True))
    lasting = [i for i in range(len(points)) if share[i] >= 0.5 and all(s >= 0.5 or b for s, b in points[i:])]
    assert first_lasting(share, below) == next(iter(lasting), None)


def test_a_crossing_is_interpolated_in_log_step_and_ignores_a_blip():
    steps, share = np.array([0, 3, 9, 999.0]), np.array([0, 0.6, 0.25, 0.75])
    assert crossing_step(steps, share, np.zeros(4, bool)) == pytest.approx(99)
    assert crossing_step(steps, share, np.ones(4, bool)) < 3


@pytest.mark.parametrize("sharpness", [0.5, 1.4, 2.5])
def test_the_best_scale_matches_a_direct_search(sharpness):
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 10)
    targets = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    found = optimize.minimize_scalar(
        lambda scale: float(torch.nn.functional.cross_entropy(scale * sharpness * logits.double(), targets)),
        bounds=(0.25, 1),
    )
    grid = np.linspace(0.25, 1, 6)
    relative = sharpness * (logits - logits.gather(1, targets[:, None]))
    slopes = np.array([float(((scale * relative).softmax(1) * relative).sum()) for scale in grid.tolist()])
    assert best_scale(grid, slopes) == pytest.approx(found.x, abs=0.005)


def test_connected_statistics_are_central_moments():
    rows = np.random.default_rng(0).integers(3, size=(50, 4))
    centred = np.eye(3)[rows] - np.eye(3)[rows].mean(0)
    expected = np.einsum("na,nb,nc->abc", centred[:, 0], centred[:, 1], centred[:, 3]) / 50
    np.testing.assert_allclose(connected(rows, (0, 1, 3), 3), expected, atol=1e-12)


def test_agreement_tells_a_source_from_its_shuffle():
    source = Planted([(1,), (1, 2)], vocabulary=6)
    first, second = source.sample(2000, 16, seed=1), source.sample(2000, 16, seed=2)
    shuffled = np.random.default_rng(0).permuted(second.ravel()).reshape(second.shape)
    assert agreement(shuffled, first, 1) > 0.95
    for points in (2, 3):
        assert agreement(second, first, points) > 0.95
        assert abs(agreement(shuffled, first, points)) < 0.2


@given(st.integers(0, 100), st.integers(1, 6))
def test_the_copied_share_matches_a_set_of_tuples(seed, span):
    rows, source = np.random.default_rng(seed).integers(3, size=(2, 10, 6))

    def stretches(block):
        return [tuple(row[at : at + span]) for row, at in itertools.product(block, range(7 - span))]

    expected = np.mean([stretch in stretches(source) for stretch in stretches(rows)])
    assert copied_share(rows, source, span) == pytest.approx(expected)


def test_thinned_steps_keep_the_early_ones():
    steps = [0, *(2**n for n in range(10)), *range(1000, 144_000, 1000)]
    chosen = log_spaced(steps, 20)
    assert (len(chosen), chosen[0], chosen[-1]) == (20, 0, 143_000)
    assert sum(step < 1000 for step in chosen) >= 9
