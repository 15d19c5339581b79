"""A few contrastive steps against a masked chain's cold drift.

Pseudo-likelihood sees only real rows and their neighbours. Far from them it can leave deep wells, such
as one token repeated, into which Gibbs chains fall for good. Here chains are sent out to find such
wells, and any row that outweighs all real rows of a batch is pushed down. Where they find none, the
generator stays as it is. Plain contrastive divergence, which pushes on every chain, damages the pair
statistics of text, because its chains mix too slowly.
"""

import copy

import torch

from ontogeny._models.training import train
from ontogeny._research.generators.fit import draw_batches, schedule
from ontogeny._research.generators.generator import Rows
from ontogeny._research.generators.independent import independent
from ontogeny._research.generators.masked_chain import MaskedChain
from ontogeny._runtime.progress import Advance, ignore

_CHAINS = 32
_RATE = 0.1
_REAL_ROWS = 1024
_SCOUTING_SWEEPS = 100


def settle(
    fitted: MaskedChain,
    rows: Rows,
    weights: torch.Tensor | None,
    *,
    steps: int,
    seed: int,
    advance: Advance = ignore,
) -> MaskedChain:
    """A corrected copy of the same order, or `fitted` itself. `steps` is the budget that the fit had."""
    rng = torch.Generator().manual_seed(seed)
    size, steps = schedule(fitted, rows, steps)
    batches = draw_batches(rows, weights, size, rng)
    chains = independent(fitted.length, fitted.base).sample(_CHAINS, rng)
    sharpness = fitted.base.new_ones(_CHAINS, 1)
    with torch.no_grad():
        for _ in range(_SCOUTING_SWEEPS):
            fitted.sweep(chains, sharpness, rng)
        real = rows[:_REAL_ROWS]
        heaviest = max(fitted.log_weight(real[part]).max() for part in fitted.batches(len(real), 1))
        if fitted.log_weight(chains).max() <= heaviest:
            advance(1)
            return fitted
    generator, steps = copy.deepcopy(fitted), steps // 4

    def loss() -> torch.Tensor:
        real = next(batches)
        with torch.no_grad():
            generator.sweep(chains, sharpness, rng)
        log_weights = generator.log_weight(torch.cat([chains, real])) / generator.length
        drawn, seen = log_weights.split([_CHAINS, len(real)])
        return generator.training_loss(real, rng) + (drawn - seen.max()).relu().mean()

    groups = [
        each | {"lr": _RATE * each["lr"], "weight_decay": 0.0} for each in generator.parameter_groups(0.0)
    ]
    for step in train(groups, loss, steps=steps, warm_up=5):
        advance((step > 0) / steps)
    return generator
