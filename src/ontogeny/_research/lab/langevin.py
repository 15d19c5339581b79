"""Sampling a network's weights from exp(−β·loss) times a Gaussian prior, at many β side by side."""

from collections.abc import Callable, Iterator

import torch
from jaxtyping import Float
from torch import Tensor

Chains = Float[Tensor, "chains weights"]


def langevin(
    losses: Callable[[Chains], Float[Tensor, " chains"]],
    betas: Float[Tensor, " chains"],
    weights: int,
    *,
    rate: float,
    steps: int,
    rng: torch.Generator,
) -> Iterator[tuple[Chains, Float[Tensor, " chains"]]]:
    """Each state with its losses. The weights are in units of the prior, which is standard normal.

    The prior's part of a step is exact, so at β = 0 every state is a fresh draw. The loss's part is a step
    of `rate`, without a Metropolis correction.
    """

    def noise() -> Chains:
        return torch.randn(len(betas), weights, generator=rng).to(betas)

    kept, state = torch.exp(-rate / betas)[:, None], noise()
    for _ in range(steps):
        with torch.enable_grad():
            values = losses(state.requires_grad_())
            (slopes,) = torch.autograd.grad(values.sum(), state)
        yield state.detach(), values.detach()
        state = kept * state.detach() - (1 - kept) * betas[:, None] * slopes + (1 - kept**2).sqrt() * noise()
