import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontogeny._stats import copies, geometry


@given(st.integers(0, 1000), st.integers(1, 7))
def test_stretches_are_found_as_a_set_would_find_them(seed, span):
    rng = np.random.default_rng(seed)
    rows, stream = rng.integers(3, size=(5, 9)), rng.integers(3, size=150)
    known = {tuple(stream[at : at + span]) for at in range(151 - span)}
    expected = [[tuple(row[at : at + span]) in known for at in range(10 - span)] for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copies, "_TOKENS_AT_ONCE", 16)
        assert copies.occurring(rows, stream, span).tolist() == expected


def test_copied_and_edited_rows_of_tokens_are_found():
    rng = np.random.default_rng(0)
    stream, rows = rng.integers(500, size=5000), rng.integers(500, size=(30, 64))
    rows[:2] = stream[100:164], stream[777:841]
    rows[1, 30] += 1
    exact, near = copies.copied_rows(rows, stream)
    assert (np.flatnonzero(exact).tolist(), np.flatnonzero(near).tolist()) == ([0], [0, 1])
    assert [
        copies.CONTEXT_LENGTHS[at] for at in copies.seen_contexts(rows, stream)[0, [0, 1, 3, 20, 63]]
    ] == [0, 1, 2, 16, 32]


def test_copied_and_jittered_vectors_are_found():
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(500, 20)), rng.normal(size=(100, 20))
    assert copies.Sketches(train, 0.2).clusters() is None
    test[:10] = train[:10] + 0.05 * rng.normal(size=(10, 20)) * (np.arange(10) >= 4)[:, None]
    exact, near = copies.Sketches(test, 0.2).copies_in(copies.Sketches(train, 0.2))
    assert (exact.sum(), near.sum(), near[:10].sum()) == (4, 10, 10)
    clusters = copies.Sketches(np.vstack([train, test]), 0.2).clusters()
    assert (clusters[:10] == clusters[500:510]).all() and clusters.max() + 1 == 590


def test_neural_collapse_is_zero_on_a_simplex_and_matches_its_definition():
    rng, labels = np.random.default_rng(0), np.arange(200) % 4
    means = np.eye(4, 6)
    assert geometry.neural_collapse(means[labels], labels, 3 * means, labels) == pytest.approx(
        [0] * 4, abs=1e-9
    )
    features = means[labels] + rng.normal(size=(200, 6))
    found = np.stack([features[labels == label].mean(axis=0) for label in range(4)])
    within, between = np.cov((features - found[labels]).T, bias=True), np.cov(found.T, bias=True)
    measures = geometry.neural_collapse(features, labels, rng.normal(size=(4, 6)), labels)
    assert measures[0] == pytest.approx(np.trace(within @ np.linalg.pinv(between, rcond=1e-9)) / 4)
    assert (measures[1:] > 0.05).all()


def test_rank_clusters_and_signal_to_noise():
    rng = np.random.default_rng(0)
    assert geometry.effective_rank(np.array([2.0, 2, 2, 0])) == pytest.approx(3)
    planted = np.eye(3, 20)[np.arange(90) % 3] + 0.01 * rng.normal(size=(90, 20))
    assert geometry.direction_clusters(np.vstack([planted, 0.01 * rng.normal(size=(500, 20))])) == 3
    assert geometry.direction_clusters(rng.normal(size=(90, 20))) > 60
    noise, positive = rng.normal(size=(400, 500)), np.arange(400) % 2 == 0
    assert geometry.signal_to_noise(noise, positive) < 0.15
    noise[:, 0] += 5 * (2 * positive - 1)
    assert geometry.signal_to_noise(noise, positive) == pytest.approx(400 * 25 / 500, rel=0.1)


@pytest.mark.parametrize("width", [8, 96])
def test_among_many_rows_copies_are_found_without_comparing_all_pairs(width):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(20_000, width)), rng.normal(size=(3000, width))
    typical = copies._nearest(test, train, same=False)[2]
    test[:400] = train[:400]
    test[100:400] += 0.1 * typical * rng.normal(size=(300, width)) / width**0.5
    exact, near = copies.Sketches(test, 0.2).copies_in(copies.Sketches(train, 0.2))
    assert np.flatnonzero(exact).tolist() == list(range(100))
    assert near[:400].mean() >= 0.99 and near[400:].mean() < 0.001
    assert sum(len(asked) * len(among) for asked, among in copies._cells(test, train)) < 2048 * len(test)
    clusters = copies.Sketches(np.vstack([train[:3000], test[:400]]), 0.2).clusters()
    assert (clusters[:400] == clusters[3000:]).mean() >= 0.99 and clusters.max() + 1 >= 2995
