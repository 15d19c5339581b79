import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontogeny._tasks.language.causal import Causal
from ontogeny._tasks.language.masked import CLOSEST_MASKS, Masked, spaced_sites

GAPPED = np.array([[9, 1, 9, 2, 3, 9], [1, 2, 3, 4, 5, 6]])


@given(st.integers(2, 200))
def test_masks_are_spaced_and_cover_every_site_alike(length):
    sites = spaced_sites(4000, length, np.random.default_rng(0))
    assert (np.diff(np.sort(sites)) >= CLOSEST_MASKS).all()
    counts = np.bincount(sites.ravel(), minlength=length)
    assert np.abs(counts - counts.mean()).max() < 5 * np.sqrt(counts.mean())


def test_masks_depend_on_the_row_s_number_alone():
    task, rng = Masked(mask_id=7, seed=0), np.random.default_rng(0)
    many, few = (task.queries(rng.integers(5, size=(rows, 32))) for rows in (50, 10))
    np.testing.assert_array_equal(many.sites[:10], few.sites)
    np.testing.assert_array_equal(many.inputs[:10] == 7, few.inputs == 7)


def test_a_causal_model_gets_rows_without_their_gaps():
    queries = Causal(prefix=(7,), gap=9).queries(GAPPED)
    assert queries.inputs[0, : queries.lengths[0]].tolist() == [7, 1, 2, 3]
    counted = queries.weights[0] > 0
    assert (queries.sites[0, counted].tolist(), queries.targets[0, counted].tolist()) == (
        [1, 3, 4],
        [1, 2, 3],
    )
    np.testing.assert_allclose(queries.weights.sum(1), 1)


def test_a_masked_model_is_never_asked_about_a_gap():
    task = Masked(prefix=(7,), suffix=(8,), gap=9, mask_id=0, seed=0)
    queries = task.queries_at(GAPPED, np.array([[3], [3]]))
    assert queries.inputs[0, : queries.lengths[0]].tolist() == [7, 1, 0, 3, 8]
    assert queries.inputs[1].tolist() == [7, 1, 2, 3, 0, 5, 6, 8]
    assert (queries.sites.tolist(), queries.targets.tolist()) == ([[3], [3]], [[2], [4]])
