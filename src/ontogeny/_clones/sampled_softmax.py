"""The training loss of a linear read-out, at a cost that does not grow with the vocabulary."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

MOST_CANDIDATES = 1024


def softmax_loss(
    features: Float[Tensor, "rows*length width"],
    head: Float[Tensor, "symbols width"],
    bias: Float[Tensor, "positions symbols"],
    targets: Int[Tensor, "rows length"],
    rng: torch.Generator,
) -> Float[Tensor, ""]:
    """Cross-entropy. Beyond MOST_CANDIDATES symbols, each target competes with a random subset of them.

    Symbol v joins the subset with a known chance π_v, and log π_v is taken off its logit, the target's
    included. The minimum is then that of the full softmax (Bengio and Senécal, 2008).
    """
    flat = targets.flatten()
    if len(head) <= MOST_CANDIDATES:
        return _LogTotal.apply(_logits(features, head, bias), flat).mean()
    weights = bias.detach().softmax(-1).mean(0) ** 0.75
    chance = (MOST_CANDIDATES * weights / weights.sum()).clamp(1e-4, 1)
    joined = torch.rand(len(head), generator=rng).to(chance) < chance
    rivals, bias = joined.nonzero()[:, 0], bias - chance.log()
    own_bias = bias.gather(1, targets.T.reshape(len(bias), -1)).view(targets.T.shape).T
    own = (features * head.index_select(0, flat)).sum(1) + own_bias.flatten()
    logits = _logits(features, head.index_select(0, rivals), bias.index_select(1, rivals))
    lead = _LogTotal.apply(logits, None) - own
    return torch.where(joined[flat], lead, F.softplus(lead)).mean()


def _logits(features: Tensor, head: Tensor, bias: Tensor) -> Float[Tensor, "rows*length symbols"]:
    if len(bias) == 1:
        return torch.addmm(bias, features, head.T)
    return ((features @ head.T).view(-1, *bias.shape) + bias).flatten(0, 1)


class _LogTotal(torch.autograd.Function):
    """log Σ exp of each line of logits, less its target's logit if there are targets.

    The softmax is made once and becomes the gradient in place, where torch would make four such tensors.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor | None) -> Float[Tensor, " lines"]:
        law = context.slopes = logits.softmax(1)
        totals = logits.amax(1) - law.amax(1).log()
        if targets is None:
            return totals
        law.scatter_add_(1, targets[:, None], law.new_full((len(law), 1), -1))
        return totals - logits.gather(1, targets[:, None])[:, 0]

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        return context.slopes.mul_(slopes[:, None]), None
