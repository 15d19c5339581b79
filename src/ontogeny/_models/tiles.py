"""Logits reduced tile by tile, each while it is still in the processor's cache.

A large vocabulary makes far more logits than the cache holds. Written out whole, they cost more to move
than to compute.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from ontogeny._models.products import logit_tiles

LOGITS_FOR_A_CORE = 1 << 18

_LOGITS_OFF_THE_CPU = 1 << 26
_NARROWEST = 64
# Lower powers of 2 would underflow, and that can take a CPU many times as long.
_NEGLIGIBLE_POWER = -115.0


@dataclass(frozen=True)
class Reduced:
    """What is kept of each context's distribution p."""

    hits: Float[np.ndarray, " contexts"]
    """log p of the target."""
    right: Bool[np.ndarray, " contexts"]
    """Whether the target is the first of the likeliest tokens."""
    probed: Float[np.ndarray, "first_contexts slots"]
    """log p of the other tokens that were asked for."""
    log_totals: Float[np.ndarray, "contexts scales"]
    """log Σ p^β, for each β that was asked for."""


@torch.no_grad()
def reduce_logits(
    values: Float[Tensor, "contexts width"],
    layer: nn.Linear | None,
    targets: Int[Tensor, " contexts"],
    probed: Int[Tensor, "first_contexts slots"] | None = None,
    scales: Sequence[float] = (),
) -> Reduced:
    """The logits are `layer` of `values` or, without a layer, the values themselves."""
    dtype = torch.promote_types(values.dtype, torch.float32)
    vocabulary = values.shape[1] if layer is None else layer.out_features
    room = LOGITS_FOR_A_CORE if values.is_cpu else _LOGITS_OFF_THE_CPU
    # A tile has a block for each thread. Blocks are reduced apart, so a tile's size changes no rounding.
    block = min(vocabulary, max(room // len(values) // _NARROWEST, 1) * _NARROWEST)
    width = block * (torch.get_num_threads() if values.is_cpu else 1)
    rest = vocabulary % block
    widths = [*[width] * (vocabulary // width), *filter(None, (vocabulary % width - rest, rest))]
    probed = targets.new_zeros(0, 0) if probed is None else probed
    own_in, probed_in = (_Places(each, block, vocabulary) for each in (targets, probed.flatten()))
    # For each context, its line of the block that holds its target.
    own = values.new_full((len(values), block), -torch.inf, dtype=dtype)
    picked, spare, tops, totals, start = own.new_empty(probed.numel()), own.new_empty(0), [], [], 0
    for logits in _tiles(values, layer, widths):
        tile, end = logits.to(dtype), start + logits.shape[1]
        blocks = tile.view(tile.shape[0], -1, min(block, end - start))
        if (contexts := own_in.between(start, end)) is not None:
            own[contexts, : blocks.shape[2]] = blocks[contexts, (targets[contexts] - start) // block]
        if (slots := probed_in.between(start, end)) is not None:
            picked[slots] = tile[slots // probed.shape[1], probed.flatten()[slots] - start]
        tops.append(blocks.amax(dim=2))
        blocks.sub_(tops[-1].clamp(min=torch.finfo(dtype).min)[..., None])
        if len(scales) and len(spare) < blocks.numel():
            spare = own.new_empty(blocks.numel())
        sums = [_sum_of_exp(blocks, beta, spare[: blocks.numel()].view_as(blocks)) for beta in scales]
        totals.append(torch.stack([*sums, _sum_of_exp(blocks, 1.0, blocks)], dim=2))
        start = end
    top, betas = torch.cat(tops, dim=1), own.new_tensor([*scales, 1.0])
    highest, best = top.max(dim=1, keepdim=True)
    parts = torch.cat(totals, dim=1).log() + (top - highest)[..., None] * betas
    log_totals = _array(parts.logsumexp(dim=1))
    log_total, column = _array(highest) + log_totals[:, -1:], targets[:, None] % block
    return Reduced(
        (_array(own.gather(1, column)) - log_total)[:, 0],
        ((best[:, 0] == targets // block) & (own.max(dim=1).indices == column[:, 0])).cpu().numpy(),
        _array(picked.view(probed.shape)) - log_total[: len(probed)],
        log_totals[:, :-1] - log_totals[:, -1:] * np.array(scales),
    )


def _tiles(values: Tensor, layer: nn.Linear | None, widths: list[int]) -> Iterator[Tensor]:
    """Each is the caller's to overwrite."""
    if layer is not None:
        return logit_tiles(values, layer, widths)
    return (each.clone(memory_format=torch.contiguous_format) for each in values.split(widths, dim=1))


class _Places:
    """Where the tokens of some blocks stand among the given ones."""

    def __init__(self, tokens: Int[Tensor, " places"], block: int, vocabulary: int) -> None:
        homes, self.block = tokens // block, block
        self.order = homes.argsort()
        self.firsts = [0, *accumulate(homes.bincount(minlength=-(-vocabulary // block)).tolist())]

    def between(self, start: int, end: int) -> Int[Tensor, " some"] | None:
        first, last = self.firsts[start // self.block], self.firsts[-(-end // self.block)]
        return self.order[first:last] if last > first else None


def _sum_of_exp(tile: Tensor, scale: float, room: Tensor) -> Tensor:
    """In base 2, because torch's exp2 can be four times as fast as its exp."""
    powers = torch.mul(tile, scale / math.log(2), out=room)
    return powers.clamp_(min=_NEGLIGIBLE_POWER).exp2_().sum(dim=-1)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
