"""The control clone: rows sampled from the user's own masked model, with no bound on their order."""

import numpy as np
import torch

from ontogeny._clones.alphabet import Alphabet
from ontogeny._clones.checks import conditional_loss
from ontogeny._clones.generator import Design, Generator, Logits, Rows, Sites
from ontogeny._clones.sampling import Sampling, sample
from ontogeny._models.forward import Predictor, answer
from ontogeny._runtime.progress import Advance
from ontogeny._schema.clones import Mixing
from ontogeny._stats.sampling import derived_seed
from ontogeny._tasks.masked import Masked

MOST_ROWS = 128

_FEWEST_ROWS = 8
_SWEEPS = 20
_OPERATIONS = {"cpu": 1e12}


class _ModelAsGenerator(Generator):
    """Its symbols are the tokens that occur in the data, so that it never writes a special token."""

    def __init__(self, predictor: Predictor, task: Masked, alphabet: Alphabet, length: int) -> None:
        first = alphabet.first_token
        self.tokens, self.predictor, self.task = alphabet.tokens[first:], predictor, task
        base = torch.tensor(alphabet.counts[None, first:], dtype=torch.float32).log()
        super().__init__(Design("squared", False, length, length, width=len(self.tokens)), base)

    def logits(self, rows: Rows, sites: Sites) -> Logits:
        queries = self.task.queries_at(self.tokens[rows.numpy()], sites.numpy())
        return answer(self.predictor, queries)[..., self.tokens].float().cpu()


def sample_control(
    predictor: Predictor,
    task: Masked,
    alphabet: Alphabet,
    real: np.ndarray,
    sampling: Sampling,
    seed: int,
    advance: Advance,
) -> tuple[np.ndarray, Mixing]:
    """By Metropolis-Hastings, as in the paper, where that is asked for or affordable. Otherwise by Gibbs."""
    length, sweeps = real.shape[1], sampling.sweeps or _SWEEPS
    generator = _ModelAsGenerator(predictor, task, alphabet, length)
    passes = _OPERATIONS.get(predictor.device.type, 1e16) / (
        2 * length * sum(each.numel() for each in predictor.model.parameters())
    )
    by_gibbs = passes / (sweeps * length)
    sampler = sampling.sampler or ("metropolis" if by_gibbs / length >= _FEWEST_ROWS else "gibbs")
    count = int(np.clip(by_gibbs / (length if sampler == "metropolis" else 1), _FEWEST_ROWS, MOST_ROWS))
    symbols = np.zeros(alphabet.vocabulary + 1, dtype=np.int64)
    symbols[generator.tokens] = np.arange(len(generator.tokens))
    real_loss = conditional_loss(generator, torch.from_numpy(symbols[real[: max(count, 32)]]))
    rng = torch.Generator().manual_seed(derived_seed(seed, "control"))
    rows, mixing = sample(generator, count, Sampling(sampler, sweeps), real_loss, rng, advance)
    assert mixing is not None
    return generator.tokens[rows.numpy()], mixing
