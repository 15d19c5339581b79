"""A temperature and a bias for each token that make a masked chain's samples match the data.

Pseudo-likelihood fits the conditionals near real rows. The joint law that they imply is too predictable, and
its token frequencies are off. Neither correction raises the order. They are used for sampling only.
"""

import copy
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from ontogeny._research.generators.generator import Generator, Rows, Trainable
from ontogeny._research.generators.markov import HOT, run_chains
from ontogeny._research.generators.masked_chain import MaskedChain
from ontogeny._runtime.progress import Advance, ignore, scaled

Counts: TypeAlias = sparse.csr_array
"""How often each row holds each symbol."""

_GAINS = (1.0, 1.0, 1.0, 0.7, 0.5)
"""The part of its step that each round takes."""
_TOKENS, _FEWEST_CHAINS, _MOST_SWEEPS, _LOOKS = 1 << 12, 32, 1000, 8
_LOSS_SLOPE = 3.0
"""On text, a temperature that is 1% higher raises the samples' loss by about 3%."""
_LARGEST_STEP, _SMALLEST_LOSS, _CLOSE_LOSS = 0.15, 0.01, 0.03
_PRIOR_COUNT, _OFTEN, _STANDARD_ERRORS = 5, 10, 3.5


@dataclass(frozen=True)
class Correction:
    """The sampler's logits are the generator's, divided by `temperature`, plus `bias`."""

    temperature: float
    bias: Float[Tensor, " symbols"]

    def applied(self, generator: Generator) -> Trainable:
        corrected = copy.deepcopy(generator)
        assert isinstance(corrected, Trainable)
        corrected.scale.data /= self.temperature
        corrected.bias.data += self.bias.to(corrected.bias) / corrected.scale
        return corrected


def fit_correction(
    generator: MaskedChain, real: Rows, target: float, *, sweeps: int, seed: int, advance: Advance = ignore
) -> Correction | None:
    """The correction that gives samples the token frequencies of `real` and the conditional loss `target`.

    Returns None if they have both already. Each round runs fresh chains, since chains that are kept
    from round to round lag behind the updates, which then overshoot. They run for as many sweeps as the
    clone's own: long phrases form slowly, so shorter chains would lack a phrase that the clone has too often.
    """
    rng, symbols = torch.Generator().manual_seed(seed), generator.symbols
    chains, sweeps = max(_FEWEST_CHAINS, _TOKENS // generator.length), min(sweeps, _MOST_SWEEPS)
    starts = generator.base.new_full((chains,), HOT)
    wanted = _counts(real, symbols)
    log_frequencies = np.log(wanted.mean(0) + 1 / len(real))
    temperature, bias, correction = 1.0, np.zeros(symbols), None
    kept = np.unique(np.ceil(sweeps * np.linspace(0.6, 1, _LOOKS))).astype(int).tolist()
    for done, gain in enumerate(_GAINS, start=1):
        corrected = generator if correction is None else correction.applied(generator)
        states = run_chains(corrected, "gibbs", starts, kept, rng, scaled(advance, 1 / len(_GAINS)))
        rows = torch.cat(states)
        gap = np.log((target + _SMALLEST_LOSS) / (float(generator.losses(rows).mean()) + _SMALLEST_LOSS))
        by_chain = _counts(torch.cat(states, dim=1), symbols) / len(states)
        if abs(gap) < _CLOSE_LOSS and not _frequencies_differ(wanted, by_chain):
            advance(1 - done / len(_GAINS))
            break
        temperature *= float(np.exp(gain * np.clip(gap / _LOSS_SLOPE, -_LARGEST_STEP, _LARGEST_STEP)))
        bias += gain * _bias_step(wanted, _counts(rows, symbols), _PRIOR_COUNT / chains)
        # A temperature alone would also flatten the token frequencies.
        correction = Correction(
            temperature, torch.tensor(bias + (1 - 1 / temperature) * log_frequencies).float()
        )
    return correction


def _counts(rows: Rows, symbols: int) -> Counts:
    flat, places = rows.flatten().cpu().numpy(), np.arange(len(rows)).repeat(rows.shape[1])
    return sparse.csr_array((np.ones(len(flat)), (places, flat)), shape=(len(rows), symbols))


def _frequencies_differ(wanted: Counts, drawn: Counts) -> bool:
    """Whether any symbol that the chains should often hold is off by more than its sampling error."""
    noise = sum((each.power(2).mean(0) - each.mean(0) ** 2) / each.shape[0] for each in (wanted, drawn))
    differs = (wanted.mean(0) - drawn.mean(0)) ** 2 > _STANDARD_ERRORS**2 * noise
    return bool(differs[wanted.mean(0) * drawn.shape[0] >= _OFTEN].any())


def _bias_step(wanted: Counts, drawn: Counts, prior: float) -> Float[np.ndarray, " symbols"]:
    """A damped Newton step on the logarithms of the mean counts.

    The counts' derivative by the biases is their covariance over rows. The pieces of a word come and go
    together, so a step that treated each token alone would overshoot. The covariance is that of real rows:
    if some chains are caught in rows of rare tokens, theirs is huge, and the step too small to free them.
    """
    mean = wanted.mean(0)
    damping = mean + prior

    def response(bias: np.ndarray) -> np.ndarray:
        return wanted.T @ (wanted @ bias) / wanted.shape[0] - mean * (mean @ bias) + damping * bias

    gap = damping * np.log(damping / (drawn.mean(0) + prior))
    return cg(LinearOperator((len(mean),) * 2, response), gap)[0]
