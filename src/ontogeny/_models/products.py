"""The products that make logits, by the faster of torch's two CPU kernels.

torch hands dense float32 products to MKL, which some processors run at half the speed of oneDNN, and others
faster. A timing chooses. It may fall either way, so oneDNN is taken only where it gives the very same bits.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

import torch
from jaxtyping import Float
from torch import Tensor, nn

Kernel = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], Tensor]
"""From the values and the weights, each cut into slices of their depth, and a tensor that it may fill."""

DEPTH = 192
"""Both kernels add up so many terms in their order. A longer sum each would cut in its own way."""

_TIMED_SHAPE, _TURNS = (1024, 128, 128), 5


def logit_tiles(
    values: Float[Tensor, "contexts depth"], layer: nn.Linear, widths: Sequence[int]
) -> Iterator[Float[Tensor, "contexts width"]]:
    """Each is the caller's to overwrite, and lasts until the next is asked for."""
    has_choice = values.is_cpu and values.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    slices = _sliced(values) if has_choice else [values]
    # One buffer serves all tiles: the allocator may hand each new one fresh pages, which are slow to touch.
    buffer = values.new_empty(len(values) * max(widths))
    biases = [None] * len(widths) if layer.bias is None else layer.bias.split(widths)
    for weights, bias in zip(layer.weight.split(widths), biases, strict=True):
        room = buffer[: len(values) * len(weights)].view(len(values), -1)
        if not has_choice:
            yield (
                torch.mm(values, weights.T, out=room)
                if bias is None
                else torch.addmm(bias, values, weights.T, out=room)
            )
            continue
        kernel = kernel_for(len(values), *weights.shape, torch.get_num_threads())
        tile = kernel(slices, _sliced(weights), room)
        yield tile if bias is None else tile.add_(bias)


@lru_cache(maxsize=1 << 12)
def kernel_for(contexts: int, width: int, depth: int, threads: int) -> Kernel:
    """A kernel's order of addition may change with the shape and with the `threads`."""
    if not onednn_is_faster():
        return by_torch
    operands = _random_operands(contexts, width, depth)
    return by_onednn if torch.equal(by_onednn(*operands), by_torch(*operands)) else by_torch


@cache
def onednn_is_faster() -> bool:
    operands, best = _random_operands(*_TIMED_SHAPE), dict.fromkeys((by_torch, by_onednn), float("inf"))
    for kernel in [*best] * _TURNS:
        started = time.perf_counter()
        kernel(*operands)
        best[kernel] = min(best[kernel], time.perf_counter() - started)
    return best[by_onednn] < best[by_torch]


def by_torch(values: Sequence[Tensor], weights: Sequence[Tensor], room: Tensor) -> Tensor:
    torch.mm(values[0], weights[0].T, out=room)
    for left, right in zip(values[1:], weights[1:], strict=True):
        room.addmm_(left, right.T)
    return room


def by_onednn(values: Sequence[Tensor], weights: Sequence[Tensor], room: Tensor) -> Tensor:
    """By the operator that torch.compile uses. The public way, through `to_mkldnn`, copies every result."""
    linear = torch.ops.mkldnn._linear_pointwise
    total = linear.default(values[0], weights[0], None, "none", [], "")
    for left, right in zip(values[1:], weights[1:], strict=True):
        total = linear.binary(left, total, right, None, "add")
    return total


def _sliced(operand: Float[Tensor, "rows depth"]) -> list[Tensor]:
    return [each.contiguous() for each in operand.chunk(-(-operand.shape[1] // DEPTH), dim=1)]


def _random_operands(contexts: int, width: int, depth: int) -> tuple[list[Tensor], list[Tensor], Tensor]:
    rng, kind = torch.Generator().manual_seed(0), {"dtype": torch.float32, "device": "cpu"}
    values, weights = (_sliced(torch.rand(rows, depth, generator=rng, **kind)) for rows in (contexts, width))
    return values, weights, values[0].new_empty(contexts, width)
