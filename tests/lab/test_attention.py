from dataclasses import replace

import pytest
import torch
from torch.nn.functional import softplus

from ontogeny._research.lab.attention.data import Patches
from ontogeny._research.lab.attention.networks import Attention, Convolution
from ontogeny._research.lab.attention.simulator import Simulator
from ontogeny._research.lab.attention.sweep import Sweep
from tests.reference.attention import descend

SMALL = Patches(count=4, width=40, noise=0.3, large_noise=1.0)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (0, (0.703909570976, 0.707115753709)),
        (1, (0.646575490971, 0.657797381041)),
        (50, (0.068618719261, 0.124487469941)),
    ],
)
def test_the_golden_values(steps, expected):
    def samples(phase):
        n, j, k = torch.meshgrid(*(torch.arange(size).double() for size in (2, 3, 6)), indexing="ij")
        return torch.sin(phase + (1 + n) * (1 + j) * (1 + k) ** 2) * (j >= 1) * (k >= 2) + 2 * (
            (j == 0) & (k == n)
        )

    i, h = torch.arange(6).double()[:, None], torch.arange(2)
    weights = [
        *(0.1 * torch.cos(c + (1 + i) * (2 + h)) for c in range(3)),
        torch.tensor([0.6, -0.8], dtype=torch.float64),
    ]
    labels = torch.tensor([1.0, -1.0]).double()
    simulator = Simulator(Attention(rate=0.5), weights, samples(0), labels, torch.ones(1, 3).double())
    outcome = simulator.train(steps)
    tested = softplus(-labels * simulator.outputs(outcome.products, samples(1))).mean()
    assert (outcome.loss.item(), tested.item()) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("network", "patches"),
    [
        (Attention(shrink=1, key_width=80, value_width=8), SMALL),
        (Attention(shrink=1, key_width=8, value_width=8), replace(SMALL, xor=True, signals=2, flipped=0.2)),
        (Attention(shrink=1, key_width=8, value_width=8), replace(SMALL, width=12)),
        (Attention(shrink=1, key_width=80, value_width=8, relu=True), SMALL),
        (Attention(flat=True, value_width=8), SMALL),
        *((Convolution(power=power, rate=0.1, shrink=1), SMALL) for power in (1, 2, 3)),
    ],
)
@pytest.mark.parametrize("numpy_below", [0, 1 << 30])
def test_the_simulator_equals_autograd_at_every_step(network, patches, numpy_below, monkeypatch):
    monkeypatch.setattr("ontogeny._research.lab.attention.simulator._SMALL", numpy_below)
    sweep = Sweep(network, patches, 6, (0.5, 3.0), 0, torch.device("cpu"))
    simulator, (test, _), states = sweep.simulator(torch.float64), sweep.test(torch.float64), []
    simulator.train(30, watch=lambda products, margins: states.append((products, margins)))
    for cell, factors in enumerate(simulator.factors[..., None]):
        slow = descend(network, simulator.weights, factors * simulator.samples, simulator.labels)
        for (products, margins), (weights, loss) in zip(states, slow, strict=False):
            assert softplus(-margins[cell]).mean().item() == pytest.approx(loss, abs=1e-10)
            expected = network.outputs(factors * test, weights).detach()
            torch.testing.assert_close(simulator.outputs(products, test)[cell], expected, atol=1e-10, rtol=0)
    assert softplus(-states[-1][1]).mean() < 0.97 * softplus(-states[0][1]).mean()


def test_each_cell_of_a_batch_stops_as_it_would_alone():
    sweep = Sweep(
        Attention(key_width=8, value_width=8, rate=1), SMALL, 6, (0.5, 3.0, 6.0), 0, torch.device("cpu")
    )
    together = sweep.run(lambda amount: None)
    assert len(set(together[:, 2])) == 3
    for strength, row in zip(sweep.strengths, together, strict=True):
        assert replace(sweep, strengths=(strength,)).run(lambda amount: None)[0] == pytest.approx(
            row, rel=1e-3
        )
