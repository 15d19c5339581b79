"""The best output that ignores the input, for a loss of which nothing else is known."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from ontogeny._errors import InputError

Loss = Callable[[Any, Tensor], Tensor]

_ROUNDS, _STEPS = 12, 4
_FEWEST_SHARES = 8
"""So many values seldom all lie between 0 and 1 by chance."""


def repeated(output: Any, rows: int) -> Any:
    """One row's output, as a batch of so many rows."""
    return tree_map_only(Tensor, lambda each: each.expand(rows, *each.shape[1:]).clone(), output)


def best_constant(loss: Loss, output: Any, targets: Tensor) -> Any:
    """The constant with the lowest loss on these targets, in the form of `output`, which is one row's.

    It is fitted on half of the rows, and the other half says when to stop. None is returned where a constant
    is no fair rival: the loss ignores the targets, compares rows with each other, or has no lower bound.
    """
    leaves, form = tree_flatten(output)
    if not all(
        isinstance(each, Tensor) and each.is_floating_point() and each.shape[:1] == (1,) for each in leaves
    ):
        return None
    own = [each.detach().cpu().float() for each in leaves]
    fitted, held_out = targets[::2], targets[1::2]

    mean = fitted.float().mean(0, keepdim=True)
    usual = [mean.reshape(each.shape) if each.numel() == mean.numel() else 0 * each for each in own]
    # Probabilities must stay so: outside their range, a loss such as Dice's has poles.
    are_shares = [
        each.numel() >= _FEWEST_SHARES and both.equal(both.clamp(0, 1))
        for each, both in zip(own, map(torch.cat, zip(own, usual, strict=True)), strict=True)
    ]

    def output_of(constant: list[Tensor]) -> Any:
        kept = [
            each.clamp(0, 1) if is_share else each
            for each, is_share in zip(constant, are_shares, strict=True)
        ]
        return tree_unflatten(kept, form)

    def losses(constant: list[Tensor], rows: Tensor) -> Tensor:
        """Infinite where the loss refuses it, as binary cross-entropy does an output above 1."""
        with suppress(InputError):
            found = loss(repeated(output_of(constant), len(rows)), rows.clone()).double()
            return found.nan_to_num(torch.inf, torch.inf, -torch.inf)
        return torch.full((len(rows),), torch.inf, dtype=torch.float64)

    def level(constant: list[Tensor]) -> float:
        return float(losses(constant, held_out).detach().mean())

    by_row = losses(own, targets).detach()
    spread, half = float(by_row.std()), len(targets) // 2
    apart = torch.cat([losses(own, targets[:half]), losses(own, targets[half:])]).detach()
    if not spread > 0 or not (by_row - apart).abs().max() <= 0.01 * spread:
        return None
    start = min(own, usual, [0 * each for each in own], key=level)
    best = min([start, *_descent(partial(losses, rows=fitted), start, spread)], key=level)
    # Outputs that the model normalises, such as log-probabilities, gain without end once they are free.
    rivals = [10 * each for each in best], [each + 10 * each.abs().max() + 1 for each in best]
    if all(are_shares):
        return output_of(min([best, *rivals], key=level))
    is_near = level(start) - level(best) < 1000 * (abs(level(start)) + spread)
    is_bounded = is_near and min(map(level, rivals)) > level(best) - 0.1 * spread
    return output_of(best) if is_bounded else None


def lowest_loss(loss: Loss, constant: Any, targets: Tensor) -> float:
    """About the mean loss of outputs that are perfect for these targets, found by descent from `constant`."""
    start, form = tree_flatten(repeated(constant, len(targets)))

    def losses(outputs: list[Tensor]) -> Tensor:
        return loss(tree_unflatten([each.clone() for each in outputs], form), targets.clone()).double()

    levels = [float((first := losses(start).detach()).mean())]
    with suppress(InputError):
        for outputs in _descent(losses, start, float(first.std()) or 1.0):
            levels.append(float(losses(outputs).detach().mean()))
    return min(filter(math.isfinite, levels), default=0.0)


def _descent(
    losses: Callable[[list[Tensor]], Tensor], start: list[Tensor], unit: float
) -> Iterator[list[Tensor]]:
    """The outputs after each round of L-BFGS. It ends early where the loss has no gradient or overflows."""
    free = [each.clone().requires_grad_() for each in start]
    optimiser = torch.optim.LBFGS(free, max_iter=_STEPS, max_eval=20, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        value = losses(free).mean() / unit
        for each, gradient in zip(free, torch.autograd.grad(value, free, allow_unused=True), strict=True):
            each.grad = gradient
        return value

    with suppress(RuntimeError, IndexError):
        for _ in range(_ROUNDS):
            optimiser.step(objective)
            yield [each.detach().clone() for each in free]
