import numpy as np
import pytest
import torch

from ontogeny._research.generators.alphabet import Alphabet
from ontogeny._research.generators.generator import all_sites
from ontogeny._research.generators.probe import SLOTS, build_probe
from ontogeny._research.stats.shares import Contrast
from ontogeny._tasks.language.causal import Causal
from tests.clones.cases import random_generator
from tests.reference.shares import share_and_reliability


@pytest.mark.parametrize(("symbols", "tolerance"), [(SLOTS, 1e-5), (30 * SLOTS, 0.02)])
def test_shares_from_the_probe_equal_those_from_whole_laws(symbols, tolerance):
    lower_a, upper_a, lower_b, upper_b = (
        random_generator(order, symbols=symbols, seed=order) for order in (2, 3, 2, 3)
    )
    model = random_generator(3, symbols=symbols, seed=3)
    for twin in (lower_b, upper_b, model):
        twin.head += 0.3 * torch.randn_like(twin.head)
    model.scale *= 0.5
    generators, rows = [lower_a, lower_b, upper_a, upper_b], torch.randint(symbols, (600, 6))
    alphabet = Alphabet(np.arange(symbols), np.full(symbols, 9), symbols, symbols)
    probe = build_probe(
        generators, alphabet, rows, Causal(prefix=(0,)).queries(rows.numpy()), np.random.default_rng(0)
    )

    def law(generator):
        return generator.logits(rows, all_sites(rows)).softmax(-1).numpy()

    chosen = np.take_along_axis(np.log(law(model)), probe.tokens, axis=2)
    scores = (probe.weights * chosen[:, :, None]).sum((1, 3)).mean(0)
    contrast, cross = Contrast((2, 3), (0, 1)), probe.cross.mean(0)
    share, reliability = share_and_reliability(*map(law, (model, upper_a, upper_b, lower_a, lower_b)))
    assert 0.3 < share < 0.9
    assert contrast.shares_by_twin(scores[None], cross).mean() == pytest.approx(share, abs=tolerance)
    assert contrast.reliability(cross) == pytest.approx(reliability, abs=tolerance)
