import pytest
import torch
import torch.nn.functional as F

from ontogeny._research.generators.chain import CausalChain
from ontogeny._research.generators.convolution import LONGEST_DENSE
from ontogeny._research.generators.independent import independent
from ontogeny._research.generators.order_check import measured_order
from ontogeny._research.generators.squared import SquaredLayers
from tests.clones.cases import random_generator


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("length", [12, LONGEST_DENSE + 1])
@pytest.mark.parametrize("order", [2, 3, 4, 7])
def test_a_chain_has_its_order(order, length, causal):
    layout = "alignment" if order == 3 else "stream"
    assert measured_order(random_generator(order, causal=causal, length=length, layout=layout)) == order


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize(("layers", "order"), [(1, 2), (2, 3), (3, 5), (4, 9)])
def test_squared_layers_double_the_degree(layers, order, causal):
    generator = random_generator(order, kind="squared", causal=causal, length=12)
    assert len(generator.layers.attention) == layers
    assert measured_order(generator) == order


def test_independent_symbols_have_order_1():
    assert measured_order(independent(8, torch.randn(1, 5))) == 1


def test_layer_norm_in_a_chain_is_caught():
    class Normalised(CausalChain):
        def states(self, rows):
            return F.layer_norm(super().states(rows).movedim(0, -1), (self.design.width,)).movedim(-1, 0)

    assert measured_order(random_generator(3, length=10, make=Normalised)) == 10


def test_two_squared_layers_with_the_paper_s_layer_norm_reach_order_10(monkeypatch):
    monkeypatch.setattr(
        SquaredLayers, "activate", lambda _, states, mixed: F.layer_norm(states + mixed**2, (5,))
    )
    assert measured_order(random_generator(3, kind="squared", causal=False, length=10, symbols=2)) == 10
