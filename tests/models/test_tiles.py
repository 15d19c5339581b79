import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ontogeny._models.calling import products, tiles
from ontogeny._models.calling.tiles import reduce_logits


@pytest.fixture(
    autouse=True, scope="module", params=[products.PLAIN, products.WAYS[-1]], ids=["plain", "wide"]
)
def narrow_tiles_in_either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products.Race, "next_way", lambda race: request.param)
        patch.setattr(products, "gives_plain_bits", lambda *given: True)
        patch.setattr(products, "DEPTH", 2)
        patch.setattr(tiles, "LOGITS_FOR_A_CORE", 0)
        patch.setattr(tiles, "_NARROWEST", 2)
        yield


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 2e-5)])
@given(contexts=st.integers(1, 30), vocabulary=st.integers(1, 14), bias=st.booleans(), by_layer=st.booleans())
def test_tiles_give_what_the_whole_logits_give(dtype, tolerance, contexts, vocabulary, bias, by_layer):
    torch.manual_seed(0)
    layer = nn.Linear(3, vocabulary, bias=bias, dtype=dtype).requires_grad_(False)
    states = 9 * torch.randn(contexts, 3).to(dtype)
    targets, probed = torch.randint(vocabulary, (contexts,)), torch.randint(vocabulary, (contexts // 2, 4))
    logits = layer(states)
    laws = reduce_logits(*((states, layer) if by_layer else (logits, None)), targets, probed, [0.3, 1.6])
    assert torch.equal(logits, layer(states))
    whole = logits.log_softmax(1)
    np.testing.assert_allclose(laws.hits, whole.gather(1, targets[:, None])[:, 0], atol=tolerance)
    np.testing.assert_allclose(laws.probed, whole.gather(1, probed), atol=tolerance)
    np.testing.assert_array_equal(laws.right, whole.argmax(1) == targets)
    totals = torch.stack([(scale * whole).logsumexp(1) for scale in (0.3, 1.6)], dim=1)
    np.testing.assert_allclose(laws.log_totals, totals, atol=tolerance)


def test_of_equal_logits_the_first_is_the_choice():
    assert reduce_logits(torch.zeros(3, 6), None, torch.tensor([0, 1, 4])).right.tolist() == [
        True,
        False,
        False,
    ]


def test_ruled_out_tokens_and_nan_come_out_as_from_a_softmax():
    ruled_out = [-np.inf] * 4 + [900, 901]
    logits = torch.tensor([ruled_out, ruled_out, [0, 1, 2, 3, np.nan, 2], [0, np.inf, 1, 2, 3, 4]])
    targets = torch.tensor([0, 5, 0, 0])
    expected = logits.log_softmax(1).gather(1, targets[:, None])[:, 0]
    np.testing.assert_allclose(reduce_logits(logits, None, targets).hits, expected, atol=1e-6)
