"""Adagrad for phrase vectors, with one rate for each, touching only those that a batch has used."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from ontogeny._research.generators.generator import Rows
from ontogeny._research.generators.phrases import Phrases, skipped

RATE = 0.35
PRIOR_VISITS = 10
PENALTY = 20.0
RATE_PAST_A_GAP = 0.4
"""A factor for each skipped token. At the full rate, such phrases learn noise and crowd out the others."""

_STEPS_BETWEEN_DECAYS = 32
_WELL_KNOWN_VISITS = 100


class PhraseLearner:
    """Gradients are measured in units of one context's, so the rates do not depend on the batch.

    The first pass cannot overfit, and a rare phrase has much to learn from each of its few visits. So in
    that pass there is no prior, and only well-known phrases slow down with the optimiser.
    """

    def __init__(self, phrases: Phrases, batches_in_pass: float | None) -> None:
        """`batches_in_pass` is None for vectors that are fitted already, and are to have no prior."""
        self.phrases, self.batches_in_pass, self.steps = phrases, batches_in_pass, 0
        by_shape = [RATE * RATE_PAST_A_GAP ** skipped(shape) for shape in phrases.shapes]
        self.rates = phrases.vectors.new_tensor(by_shape)[phrases.shape_numbers()]
        self.rates[0] = 0
        self.visits = torch.full_like(self.rates, PRIOR_VISITS)
        """Each vector's summed squared gradients."""

    def features(self, rows: Rows) -> Float[Tensor, "rows*length rank"]:
        """The next `step` follows the gradient that reaches these."""
        self.given, self.uses = self.phrases.look_up(self.phrases.windows(rows))
        return self.given.requires_grad_()

    @torch.no_grad()
    def step(self, pace: float) -> None:
        assert self.given.grad is not None
        vectors, slopes, (used, starts, contexts) = self.phrases.vectors, self.given.grad, self.uses
        size = (torch.linalg.vector_norm(slopes) / slopes.numel() ** 0.5).clamp(min=1e-20)
        summed = F.embedding_bag(contexts, slopes / size, starts, mode="sum")
        self.visits.index_add_(0, used, torch.linalg.vector_norm(summed, dim=1).square() / summed.shape[1])
        visits = self.visits.index_select(0, used)
        self.steps += 1
        first_pass = self.steps <= (self.batches_in_pass or 0)
        paces = (_WELL_KNOWN_VISITS + pace * visits) / (_WELL_KNOWN_VISITS + visits) if first_pass else pace
        rates = paces * self.rates.index_select(0, used) * visits.rsqrt()
        vectors.index_add_(0, used, summed.mul_(-rates[:, None]))
        if self.batches_in_pass and not first_pass and self.steps % _STEPS_BETWEEN_DECAYS == 0:
            # A Gaussian prior on each vector: its gradient counts once in a pass, however many there are.
            passes = _STEPS_BETWEEN_DECAYS / self.batches_in_pass
            vectors.mul_((-PENALTY * passes * pace * RATE / self.visits.sqrt()).exp()[:, None])
