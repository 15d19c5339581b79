"""Metropolis-Hastings for a masked predictor (Goyal, Dyer and Berg-Kirkpatrick, 2022).

A symbol is proposed from the masked conditional, and accepted by the energy −Σ_i logit_i(s_i), which
takes one pass for each site. That energy counts a k-body term k times, so the rows come out too cold.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from ontogeny._research.generators.generator import Generator, Rows, draw, loss_of


def energy(generator: Generator, rows: Rows) -> Float[Tensor, " rows"]:
    length = generator.length
    repeated = rows.repeat_interleave(length, dim=0)
    sites = torch.arange(length, device=rows.device).repeat(len(rows))[:, None]
    own = [
        generator.logits(repeated[part], sites[part])[:, 0].gather(1, repeated[part].gather(1, sites[part]))
        for part in generator.batches(len(repeated), 1)
    ]
    return -torch.cat(own).view(len(rows), length).sum(1)


def metropolis_sweep(
    generator: Generator, rows: Rows, sharpness: Float[Tensor, "rows 1"], rng: torch.Generator
) -> Float[Tensor, " rows"]:
    """One proposal at every site, in place. Returns each row's mean conditional loss on what it ends with."""
    current, total = energy(generator, rows), generator.base.new_zeros(len(rows))
    for site in range(generator.length):
        logits = sharpness * generator.conditional(rows, site)
        proposed = rows.clone()
        proposed[:, site] = draw(logits, rng)
        changed, new = proposed[:, site] != rows[:, site], current.clone()
        if changed.any():
            new[changed] = energy(generator, proposed[changed])
        forth, back = loss_of(logits, proposed[:, site]), loss_of(logits, rows[:, site])
        log_ratio = sharpness[:, 0] * (current - new) + forth - back
        accepted = torch.rand(len(rows), generator=rng).to(log_ratio).log() < log_ratio
        rows[accepted], current[accepted] = proposed[accepted], new[accepted]
        total += loss_of(logits, rows[:, site])
    return total / generator.length
