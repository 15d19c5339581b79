import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontogeny._research.generators.alphabet import Alphabet
from ontogeny._research.generators.independent import log_frequencies


@given(
    st.lists(st.integers(0, 11), min_size=2, max_size=80).filter(lambda ids: len(set(ids)) > 1),
    st.integers(12, 15),
)
def test_any_law_over_symbols_is_a_law_over_the_vocabulary(ids, vocabulary):
    alphabet = Alphabet.of(np.array([ids]), vocabulary)
    law = np.random.default_rng(0).dirichlet(np.ones(alphabet.size))
    tokens = np.arange(vocabulary)
    losses = alphabet.token_loss(-np.log(law[alphabet.encode(tokens)]), tokens)
    assert np.exp(-losses).sum() == pytest.approx(1)


def test_rare_tokens_come_back_by_their_counts():
    alphabet = Alphabet.of(np.array([[7] * 9 + [2] * 3 + [5]]), 10)
    decoded = alphabet.decode(alphabet.encode(np.array([7, 2] * 4000)), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(decoded)[[7, 2, 5]] / 8000, [0.5, 0.375, 0.125], atol=0.015)


def test_frequencies_go_by_position_only_where_position_matters():
    rows = np.random.default_rng(0).integers(4, size=(1000, 6))
    assert len(log_frequencies(rows[:800], None, rows[800:], 4, aligned=True)) == 1
    rows[:, 2] = 3
    assert log_frequencies(rows[:800], None, rows[800:], 4, aligned=True)[2, 3].exp() > 0.9
