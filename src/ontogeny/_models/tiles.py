"""Logits reduced tile by tile, each while it is still in the processor's cache.

A large vocabulary makes far more logits than the cache holds. Written out whole, they cost more to move
than to compute.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from ontogeny._runtime.device import is_amd_processor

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
    on_cpu, dtype = values.device.type == "cpu", torch.promote_types(values.dtype, torch.float32)
    vocabulary = values.shape[1] if layer is None else layer.out_features
    room = LOGITS_FOR_A_CORE * torch.get_num_threads() if on_cpu else _LOGITS_OFF_THE_CPU
    width = min(vocabulary, max(room // len(values) // _NARROWEST, 1) * _NARROWEST)
    probed = targets.new_zeros(0, 0) if probed is None else probed
    count, homes = -(-vocabulary // width), targets // width
    by_tile = zip(_by_home(homes, count), _by_home(probed.flatten() // width, count), strict=True)
    # For each context, its line of the tile that holds its target.
    own = values.new_full((len(values), width), -torch.inf, dtype=dtype)
    spare = torch.empty_like(own) if scales else own
    picked, tops, totals = own.new_empty(probed.numel()), [], []
    for logits, (contexts, slots) in zip(_tiles(values, layer, width), by_tile, strict=True):
        tile = logits.to(dtype)
        if len(contexts):
            own[contexts, : tile.shape[1]] = tile[contexts]
        if len(slots):
            picked[slots] = tile[slots // probed.shape[1], probed.flatten()[slots] % width]
        tops.append(tile.amax(dim=1, keepdim=True))
        tile.sub_(tops[-1].clamp(min=torch.finfo(dtype).min))
        totals += [_sum_of_exp(tile, beta, spare[:, : tile.shape[1]]) for beta in scales]
        totals.append(_sum_of_exp(tile, 1.0, tile))
    top, betas = torch.cat(tops, dim=1), own.new_tensor([*scales, 1.0])
    highest, best = top.max(dim=1, keepdim=True)
    parts = torch.stack(totals, dim=1).view(*top.shape, -1).log() + (top - highest)[..., None] * betas
    log_totals = _array(parts.logsumexp(dim=1))
    log_total, column = _array(highest) + log_totals[:, -1:], targets[:, None] % width
    return Reduced(
        (_array(own.gather(1, column)) - log_total)[:, 0],
        ((best[:, 0] == homes) & (own.max(dim=1).indices == column[:, 0])).cpu().numpy(),
        _array(picked.view(probed.shape)) - log_total[: len(probed)],
        log_totals[:, :-1] - log_totals[:, -1:] * np.array(scales),
    )


def _tiles(values: Tensor, layer: nn.Linear | None, width: int) -> Iterator[Tensor]:
    """Each is the caller's to overwrite, and lasts until the next is asked for."""
    if layer is None:
        for logits in values.split(width, dim=1):
            yield logits.clone(memory_format=torch.contiguous_format)
        return
    parts = layer.weight.split(width)
    biases = [None] * len(parts) if layer.bias is None else layer.bias.split(width)
    # torch hands dense float32 products to MKL, which on AMD processors has half the speed of oneDNN. On
    # Intel's it is the faster. Choosing by a timing would let the rounding differ from run to run.
    possible = values.is_cpu and values.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    if possible and is_amd_processor():
        values = values.to_mkldnn()
        for weights, bias in zip(parts, biases, strict=True):
            yield F.linear(values, weights, bias).to_dense()
        return
    # One buffer serves all tiles: the allocator may hand each new one fresh pages, which are slow to touch.
    buffer = values.new_empty(len(values) * width)
    for weights, bias in zip(parts, biases, strict=True):
        tile = buffer[: len(values) * len(weights)].view(len(values), -1)
        if bias is None:
            yield torch.mm(values, weights.T, out=tile)
        else:
            yield torch.addmm(bias, values, weights.T, out=tile)


def _by_home(homes: Int[Tensor, " places"], count: int) -> tuple[Tensor, ...]:
    """For each of `count` tiles, the places that name it."""
    return homes.argsort().split(homes.bincount(minlength=count).tolist())


def _sum_of_exp(tile: Tensor, scale: float, room: Tensor) -> Tensor:
    """In base 2, because torch's exp2 can be four times as fast as its exp."""
    powers = torch.mul(tile, scale / math.log(2), out=room)
    return powers.clamp_(min=_NEGLIGIBLE_POWER).exp2_().sum(dim=1)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
