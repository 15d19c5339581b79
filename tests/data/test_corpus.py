import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontogeny._data.text.corpus import build_corpus
from ontogeny._data.text.tokens import Tokens


@given(st.integers(2048, 9000), st.integers(2, 64), st.integers(8, 500), st.integers(2000, 20_000))
def test_rows_that_are_split_off_are_never_fitted(tokens, length, sequences, fit_tokens):
    corpus = build_corpus(
        Tokens("ids", np.arange(tokens)),
        None,
        length=length,
        sequences=sequences,
        fit_tokens=fit_tokens,
        vocabulary=tokens,
        rng=np.random.default_rng(0),
    )
    rows = np.vstack([corpus.fit, corpus.validation, corpus.held_out])
    assert len(np.unique(rows)) == rows.size
    assert (np.diff(rows) == 1).all()
    assert 8 <= len(corpus.held_out) <= sequences
    assert corpus.fit_sampled == (len(rows) < tokens // length)
