import pytest
import torch
from scipy.integrate import trapezoid

from ontogeny._research.lab.langevin import langevin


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
