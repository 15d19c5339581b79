"""AdamW with warm-up, linear decay and clipping."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn


def pace(finished: int, steps: int, warm_up: int) -> float:
    """The part of its peak that a learning rate has after `finished` updates."""
    return min((finished + 1) / warm_up, 1 - finished / steps)


def train(
    groups: list[dict[str, Any]], loss: Callable[[], torch.Tensor], *, steps: int, warm_up: int
) -> Iterator[int]:
    """Minimise `loss`, which draws its own batch. Yields the count of finished updates, from 0 to `steps`.

    Each of `groups` is an optimiser's parameter group, with its peak `lr` and its `weight_decay`.
    """
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    peaks = [group["lr"] for group in optimiser.param_groups]
    yield 0
    for step in range(steps):
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * pace(step, steps, warm_up)
        with torch.enable_grad():
            loss().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        yield step + 1
