"""The quick forms, on a seed that none of them was developed with."""

import numpy as np
import pytest
import torch
from scipy.integrate import trapezoid

import ontogeny
from ontogeny._lab.langevin import langevin
from ontogeny._stats.directions import predict_directions
from tests.cli.run import invoke, refusal

LONG = ("dominoes", "bounds", "benign-overfitting", "skills", "neuron-clusters")
NAMES = [
    pytest.param(name, marks=[pytest.mark.long] * (name in LONG))
    for name in ontogeny.lab()
    if name not in ("many-body", "gradient-flow")
]


@pytest.mark.parametrize("name", NAMES)
def test_the_claims_hold(name, tmp_path):
    report = ontogeny.lab(name, quick=True, seed=11, progress=False, out=tmp_path)
    assert [claim for claim in report.lab.claims if not claim.holds] == []
    assert ontogeny.load(tmp_path) == report


def test_the_cnn_stands_beside_attention():
    (sheet,) = ontogeny.lab("benign-overfitting", variant="cnn", quick=True, progress=False).lab.sheets
    assert [row[1] for row in sheet.rows] == pytest.approx([50, 33, 39, 48, 79], rel=0.15)


def test_options_that_an_experiment_does_not_take_are_refused(tmp_path):
    assert "takes no --model" in refusal(invoke("lab", "skills", model="m.py:f", out=tmp_path))
    assert "Choose among cnn" in refusal(invoke("lab", "benign-overfitting", variant="rnn", out=tmp_path))
    assert "simple images and then" in refusal(invoke("lab", "dominoes", variant="paper", out=tmp_path))


@pytest.mark.parametrize("seed", range(3))
def test_predicted_directions_are_the_maxima_on_the_circle(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(14, 2)), np.resize([1.0, -1.0], 14)
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    found = predict_directions(x, y, rng)
    for sign in (1, -1):
        heights = sign * np.maximum(circle @ x.T, 0) @ y / 28
        peaks = np.flatnonzero(
            (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1)) & (heights > 1e-9)
        )
        own = [each for each in found if each.sign == sign]
        assert all((circle[peaks] @ each.vector).max() > np.cos(1e-3) for each in own)
        assert max((each.rate for each in own), default=0) == pytest.approx(max(heights.max(), 0), abs=1e-4)


def test_langevin_samples_the_gibbs_law():
    def losses(states):
        return torch.sigmoid(-3 * states[:, 0])

    betas, grid = torch.tensor([0.0, 2, 8]), torch.linspace(-8, 8, 4001)[:, None]
    chains = langevin(
        losses, betas.repeat_interleave(500), 1, rate=0.05, steps=1500, rng=torch.Generator().manual_seed(0)
    )
    sampled = torch.stack([values for _, values in chains])[700:].view(-1, 3, 500).mean(dim=(0, 2))
    weights = torch.exp(-betas[:, None] * losses(grid) - grid[:, 0] ** 2 / 2)
    assert sampled.tolist() == pytest.approx(trapezoid(weights * losses(grid)) / trapezoid(weights), rel=0.04)
