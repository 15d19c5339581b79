"""The training loss of a linear read-out, at a cost that does not grow with the vocabulary."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

MOST_CANDIDATES = 1024

_MOST_SYMBOLS_IN_FULL_PRECISION = 32


def softmax_loss(
    features: Float[Tensor, "rows*length width"],
    head: Float[Tensor, "symbols width"],
    bias: Float[Tensor, "positions symbols"],
    targets: Int[Tensor, "rows length"],
    rng: torch.Generator,
) -> Float[Tensor, ""]:
    """Cross-entropy. Beyond MOST_CANDIDATES symbols, each target competes with a random subset of them.

    Symbol v joins the subset with a known chance π_v, and log π_v is taken off its logit, the target's
    included. The minimum is then that of the full softmax (Bengio and Senécal, 2008). The subset is a
    priority sample (Duffield, Lund and Thorup, 2007), whose size is known without asking the device.
    """
    flat = targets.flatten()
    if len(head) <= MOST_CANDIDATES:
        return _LogTotal.apply(_logits(features, head, bias), flat).mean()
    weights = bias.detach().softmax(-1).mean(0) ** 0.75
    weights = weights.clamp(min=weights.sum() * (1e-4 / MOST_CANDIDATES))
    luck = (1 - torch.rand(len(head), generator=rng)).to(weights, non_blocking=True)
    priorities, ranked = (weights / luck).topk(MOST_CANDIDATES + 1)
    rivals, bias = ranked[:-1], bias - (weights / priorities[-1]).clamp(max=1).log()
    joined = torch.zeros_like(weights, dtype=torch.bool).scatter_(0, rivals, True)
    own_bias = bias.gather(1, targets.T.reshape(len(bias), -1)).view(targets.T.shape).T
    own = (features * head.index_select(0, flat)).sum(1) + own_bias.flatten()
    logits = _logits(features, head.index_select(0, rivals), bias.index_select(1, rivals))
    lead = _LogTotal.apply(logits, None) - own
    return torch.where(joined[flat], lead, F.softplus(lead)).mean()


def _logits(features: Tensor, head: Tensor, bias: Tensor) -> Float[Tensor, "rows*length symbols"]:
    """This product and its two gradients are half of a step. Rounding is lost in the noise of a batch."""
    if len(head) > _MOST_SYMBOLS_IN_FULL_PRECISION and _is_bfloat16_faster(features):
        features, head, bias = features.bfloat16(), head.bfloat16(), bias.bfloat16()
    if len(bias) == 1:
        return torch.addmm(bias, features, head.T)
    return ((features @ head.T).view(-1, *bias.shape) + bias).flatten(0, 1)


def _is_bfloat16_faster(values: Tensor) -> bool:
    """Without instructions of its own it is slower, though torch has it everywhere."""
    return values.is_cpu and values.dtype == torch.float32 and torch.cpu._is_avx512_bf16_supported()


class _LogTotal(torch.autograd.Function):
    """log Σ exp of each line of logits, less its target's logit if there are targets.

    The softmax is made once and becomes the gradient in place, where torch would make four such tensors.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor | None) -> Float[Tensor, " lines"]:
        law = context.slopes = logits.softmax(1)
        exact = torch.promote_types(law.dtype, torch.float32)
        if targets is None:
            return logits.amax(1).to(exact) - law.amax(1).to(exact).log()
        hits = law.gather(1, targets[:, None])
        law.scatter_(1, targets[:, None], hits - 1)
        return -hits[:, 0].to(exact).clamp(min=torch.finfo(exact).tiny).log()

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        return context.slopes.mul_(slopes[:, None].to(context.slopes)), None
