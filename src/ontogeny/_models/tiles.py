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
    # A tile has a block for each thread. Blocks are reduced apart, so the threads do not change the rounding.
    block = min(vocabulary, max(room // len(values) // _NARROWEST, 1) * _NARROWEST)
    width = block * (torch.get_num_threads() if values.is_cpu else 1)
    rest = vocabulary % block
    widths = [*[width] * (vocabulary // width), *filter(None, (vocabulary % width - rest, rest))]
    probed = targets.new_zeros(0, 0) if probed is None else probed
    by_tile = zip(_by_tile(targets, widths), _by_tile(probed.flatten(), widths), strict=True)
    # For each context, its line of the block that holds its target.
    own = values.new_full((len(values), block), -torch.inf, dtype=dtype)
    spare, homes = own.new_empty(len(values) * width * bool(scales)), targets // block
    picked, tops, totals = own.new_empty(probed.numel()), [], []
    for logits, ((contexts, columns), (slots, wanted)) in zip(
        _tiles(values, layer, widths), by_tile, strict=True
    ):
        tile = logits.to(dtype)
        blocks = tile.view(len(tile), -1, min(block, tile.shape[1]))
        if len(contexts):
            own[contexts, : blocks.shape[2]] = blocks[contexts, columns // block]
        if len(slots):
            picked[slots] = tile[slots // probed.shape[1], wanted]
        tops.append(blocks.amax(dim=2))
        blocks.sub_(tops[-1].clamp(min=torch.finfo(dtype).min)[..., None])
        sums = [_sum_of_exp(blocks, beta, spare[: tile.numel()].view_as(blocks)) for beta in scales]
        totals.append(torch.stack([*sums, _sum_of_exp(blocks, 1.0, blocks)], dim=2))
    top, betas = torch.cat(tops, dim=1), own.new_tensor([*scales, 1.0])
    highest, best = top.max(dim=1, keepdim=True)
    parts = torch.cat(totals, dim=1).log() + (top - highest)[..., None] * betas
    log_totals = _array(parts.logsumexp(dim=1))
    log_total, column = _array(highest) + log_totals[:, -1:], targets[:, None] % block
    return Reduced(
        (_array(own.gather(1, column)) - log_total)[:, 0],
        ((best[:, 0] == homes) & (own.max(dim=1).indices == column[:, 0])).cpu().numpy(),
        _array(picked.view(probed.shape)) - log_total[: len(probed)],
        log_totals[:, :-1] - log_totals[:, -1:] * np.array(scales),
    )


def _tiles(values: Tensor, layer: nn.Linear | None, widths: list[int]) -> Iterator[Tensor]:
    """Each is the caller's to overwrite."""
    if layer is not None:
        return logit_tiles(values, layer, widths)
    return (each.clone(memory_format=torch.contiguous_format) for each in values.split(widths, dim=1))


def _by_tile(tokens: Int[Tensor, " places"], widths: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """For each tile, the places of the tokens that it holds, and their columns in it."""
    starts = tokens.new_tensor([0, *accumulate(widths[:-1])])
    homes = torch.bucketize(tokens.contiguous(), starts, right=True) - 1
    places, counts = homes.argsort(), homes.bincount(minlength=len(widths)).tolist()
    return zip(places.split(counts), (tokens - starts[homes])[places].split(counts), strict=True)


def _sum_of_exp(tile: Tensor, scale: float, room: Tensor) -> Tensor:
    """In base 2, because torch's exp2 can be four times as fast as its exp."""
    powers = torch.mul(tile, scale / math.log(2), out=room)
    return powers.clamp_(min=_NEGLIGIBLE_POWER).exp2_().sum(dim=-1)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
