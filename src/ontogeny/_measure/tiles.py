"""Logits reduced tile by tile, each while it is still in the processor's cache.

A large vocabulary makes far more logits than the cache holds. Written out whole, they cost more to move
than to compute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

LOGITS_FOR_A_CORE = 3 << 16

_LOGITS_OFF_THE_CPU = 1 << 26
_NARROWEST = 64
# Further below a tile's top, exp() would underflow, and that can take a CPU a hundred times as long.
_NEGLIGIBLE = -80.0


@dataclass(frozen=True)
class Laws:
    """What is kept of each context's law p."""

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
) -> Laws:
    """The logits are `layer` of `values` or, without a layer, the values themselves."""
    on_cpu, dtype = values.device.type == "cpu", torch.promote_types(values.dtype, torch.float32)
    vocabulary = values.shape[1] if layer is None else layer.out_features
    room = LOGITS_FOR_A_CORE * torch.get_num_threads() if on_cpu else _LOGITS_OFF_THE_CPU
    width = min(vocabulary, max(room // len(values) // _NARROWEST, 1) * _NARROWEST)
    probed = targets.new_zeros(0, 0) if probed is None else probed
    homes, columns = targets // width, probed % width
    owners = homes.argsort().split(homes.bincount(minlength=-(-vocabulary // width)).tolist())
    # For each context, its line of the tile that holds its target.
    own = values.new_full((len(values), width), -torch.inf, dtype=dtype)
    spare = torch.empty_like(own) if scales else own
    picked, tops, totals = [], [], []
    for tile, contexts in zip(_tiles(values, layer, width, dtype), owners, strict=True):
        if len(contexts):
            own[contexts, : tile.shape[1]] = tile[contexts]
        picked.append(tile.gather(1, columns if tile.shape[1] == width else columns % tile.shape[1]))
        tops.append(tile.amax(dim=1, keepdim=True))
        tile.sub_(tops[-1].clamp(min=torch.finfo(dtype).min))
        totals += [_sum_of_exp(torch.mul(tile, beta, out=spare[:, : tile.shape[1]])) for beta in scales]
        totals.append(_sum_of_exp(tile))
    top, betas = torch.cat(tops, dim=1), own.new_tensor([*scales, 1.0])
    highest, best = top.max(dim=1, keepdim=True)
    by_tile = torch.stack(totals, dim=1).view(*top.shape, -1).log() + (top - highest)[..., None] * betas
    log_totals = _array(by_tile.logsumexp(dim=1))
    log_total, column = _array(highest) + log_totals[:, -1:], targets[:, None] % width
    return Laws(
        (_array(own.gather(1, column)) - log_total)[:, 0],
        ((best[:, 0] == homes) & (own.max(dim=1).indices == column[:, 0])).cpu().numpy(),
        _array(torch.stack(picked).gather(0, probed[None] // width)[0]) - log_total[: len(probed)],
        log_totals[:, :-1] - log_totals[:, -1:] * np.array(scales),
    )


def _tiles(values: Tensor, layer: nn.Linear | None, width: int, dtype: torch.dtype) -> Iterator[Tensor]:
    """All in one place in memory, so each tile overwrites the last."""
    place = values.new_empty(len(values) * width)
    for start in range(0, values.shape[1] if layer is None else layer.out_features, width):
        here = slice(start, start + width)
        if layer is None:
            tile = place[: values[:, here].numel()].view(len(values), -1).copy_(values[:, here])
        else:
            weights = layer.weight[here].T
            tile = place[: len(values) * weights.shape[1]].view(len(values), -1)
            if layer.bias is None:
                torch.mm(values, weights, out=tile)
            else:
                torch.addmm(layer.bias[here], values, weights, out=tile)
        yield tile.to(dtype)


def _sum_of_exp(tile: Tensor) -> Tensor:
    return tile.clamp_(min=_NEGLIGIBLE).exp_().sum(dim=1)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
