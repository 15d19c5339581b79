"""Rows from any generator: exact ones where it is causal, and checked Markov chains where it is masked."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ontogeny._research.generators.generator import Generator, Rows
from ontogeny._research.generators.independent import independent
from ontogeny._research.generators.masked_chain import MaskedChain
from ontogeny._research.generators.metropolis import metropolis_sweep
from ontogeny._research.generators.ngram import Ngram
from ontogeny._research.schema import Mixing, Sampler
from ontogeny._research.stats.mixing import judge_mixing
from ontogeny._runtime.progress import Advance, ignore
from ontogeny._stats.intervals import Mean

_STATES_AT_ONCE = 1 << 23
_FEWEST_CHAINS = 4
_OPERATIONS_PER_ROW = 3e9


@dataclass(frozen=True)
class Sampling:
    """What the user asked for. None leaves the choice to the generator's kind and size."""

    sampler: Sampler | None = None
    sweeps: int | None = None

    def sampler_for(self, generator: Generator) -> Sampler:
        return self.sampler or ("metropolis" if generator.design.kind == "squared" else "gibbs")

    def sweeps_for(self, generator: Generator) -> int:
        if self.sweeps is not None:
            return self.sweeps
        if self.sampler_for(generator) == "metropolis":
            return 20
        if not isinstance(generator, MaskedChain):
            return 60
        width = max(generator.design.width, 32)
        operations = 2 * generator.length * generator.order * width * generator.symbols
        return int(np.clip(_OPERATIONS_PER_ROW / operations, 60, 300))

    def affordable_rows(self, generator: Generator) -> int | None:
        """How many rows to sample by default. None where a row costs next to nothing."""
        if is_exact(generator):
            return None
        if self.sampler_for(generator) == "metropolis":
            return 16
        return 192 if isinstance(generator, MaskedChain) else 64


def is_exact(generator: Generator) -> bool:
    return generator.design.causal or generator.order <= 1 or isinstance(generator, Ngram)


@torch.no_grad()
def sample(
    generator: Generator,
    count: int,
    sampling: Sampling,
    real_loss: Mean | None,
    rng: torch.Generator,
    advance: Advance = ignore,
) -> tuple[Rows, Mixing | None]:
    """`real_loss` is a masked generator's conditional loss on real rows. `advance` gets 1 in all."""
    size = max(1, _STATES_AT_ONCE // (generator.length * max(generator.design.width * generator.order, 64)))
    if not is_exact(generator):
        assert real_loss is not None
        return _run_chains(generator, count, sampling, real_loss, size, rng, advance)
    if isinstance(generator, Ngram):
        generator = generator.left_to_right()
    parts = []
    for start in range(0, count, size):
        parts.append(generator.sample(min(size, count - start), rng))
        advance(len(parts[-1]) / count)
    return torch.cat(parts), None


def _run_chains(
    generator: Generator,
    count: int,
    sampling: Sampling,
    real_loss: Mean,
    size: int,
    rng: torch.Generator,
    advance: Advance,
) -> tuple[Rows, Mixing]:
    """No chain starts from a real row, whose tokens would survive into the clone.

    The clone's chains start from independent symbols and are annealed, which lets them settle before they
    freeze. A few more are quenched, only to see whether they end up alike.
    """
    sampler, sweeps = sampling.sampler_for(generator), sampling.sweeps_for(generator)
    sweep = generator.sweep if sampler == "gibbs" else partial(metropolis_sweep, generator)
    hot = max(count, _FEWEST_CHAINS)
    cold = int(np.clip(hot // 4, _FEWEST_CHAINS, 256))
    rows = independent(generator.length, generator.base).sample(hot + cold, rng)
    start = generator.base.new_tensor([0.6] * hot + [2.0] * cold)[:, None]
    traces, halfway = np.empty((sweeps, len(rows))), rows.clone()
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        for number in range(sweeps):
            sharpness = 1 + (start[part] - 1) * max(0.0, 1 - 4 * number / sweeps)
            traces[number, part] = sweep(rows[part], sharpness, rng).cpu().numpy()
            if number + 1 == sweeps // 2:
                halfway[part] = rows[part]
            advance(len(sharpness) / traces.size)
    states = halfway.cpu().numpy(), rows.cpu().numpy()
    return rows[:count], judge_mixing(sampler, traces, *states, hot=hot, real_loss=real_loss)
