"""The control clone: rows sampled from the user's own masked model, with no bound on their order."""

from dataclasses import dataclass

import numpy as np
import torch

from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.measurement import Measurement
from ontogeny._research.generators.alphabet import Alphabet
from ontogeny._research.generators.checks import conditional_loss
from ontogeny._research.generators.generator import Design, Generator, Logits, Rows, Sites
from ontogeny._research.generators.sampling import Sampling, sample
from ontogeny._runtime.cache import Arrays, pack_text
from ontogeny._stats.sampling import derived_seed
from ontogeny._tasks.language.masked import Masked
from ontogeny._tasks.language.token_scores import answer

MOST_CONTROL_ROWS = 128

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
        return answer(self.predictor, queries)[:, self.tokens].float().cpu().view(*sites.shape, -1)


@dataclass(frozen=True, eq=False)
class ControlSample(Measurement):
    """By Metropolis-Hastings, as in the paper, where that is asked for or affordable. Otherwise by Gibbs."""

    task: Masked
    alphabet: Alphabet
    real: np.ndarray
    sampling: Sampling
    seed: int

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        length, sweeps = self.real.shape[1], self.sampling.sweeps or _SWEEPS
        generator = _ModelAsGenerator(predictor, self.task, self.alphabet, length)
        per_row = 2 * length * predictor.parameters
        by_gibbs = _OPERATIONS.get(predictor.device.type, 1e16) / per_row / (sweeps * length)
        sampler = self.sampling.sampler or ("metropolis" if by_gibbs / length >= _FEWEST_ROWS else "gibbs")
        affordable = by_gibbs / length if sampler == "metropolis" else by_gibbs
        count = int(np.clip(affordable, _FEWEST_ROWS, MOST_CONTROL_ROWS))
        symbols = np.zeros(self.alphabet.vocabulary + 1, dtype=np.int64)
        symbols[generator.tokens] = np.arange(len(generator.tokens))
        real_loss = conditional_loss(generator, torch.from_numpy(symbols[self.real[: max(count, 32)]]))
        rng = torch.Generator().manual_seed(derived_seed(self.seed, "control"))
        rows, mixing = sample(generator, count, Sampling(sampler, sweeps), real_loss, rng)
        assert mixing is not None
        return {"rows": generator.tokens[rows.numpy()], "mixing": pack_text(mixing.model_dump_json())}
