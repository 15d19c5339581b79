"""The closest that a generator of a lower order comes to one of a higher order."""

import copy
import math

import torch
import torch.nn.functional as F

from ontogeny._models.training import pace, train
from ontogeny._research.generators.fit import draw_batches, schedule
from ontogeny._research.generators.generator import Rows, Trainable
from ontogeny._runtime.progress import Advance, ignore

_RATE = 0.4
_PART_OF_BUDGET = 3 / 8
_FEWEST_STEPS = 128
_MOST_SYMBOLS_AT_FULL_BUDGET = 2048
_WARM_UP = 10


def imitate(
    lower: Trainable,
    upper: Trainable,
    rows: Rows,
    weights: torch.Tensor | None,
    *,
    steps: int,
    seed: int,
    advance: Advance = ignore,
) -> Trainable:
    """A copy of `lower`, trained on to match the conditionals of `upper` in the contexts of `rows`.

    Whole conditionals have no sampling noise, so it needs no prior and no more data.
    """
    student = copy.deepcopy(lower)
    student.resume()
    size, steps = schedule(student, rows, steps)
    batches = draw_batches(rows, weights, size, torch.Generator().manual_seed(seed))

    def loss() -> torch.Tensor:
        batch = next(batches)
        with torch.no_grad():
            laws = upper.validation_logits(batch)[0].flatten(0, 1).softmax(-1)
        return F.cross_entropy(student.validation_logits(batch)[0].flatten(0, 1), laws)

    groups = [
        each | {"lr": _RATE * each["lr"], "weight_decay": 0.0} for each in student.parameter_groups(0.0)
    ]
    for step in train(groups, loss, steps=steps, warm_up=_WARM_UP):
        if step:
            student.after_step(_RATE * pace(step - 1, steps, _WARM_UP))
        advance((step > 0) / steps)
    return student


def imitation_steps(budget: int, symbols: int) -> int:
    """Whole conditionals cost in proportion to the symbols, where a fit's sampled softmax does not."""
    steps = max(_PART_OF_BUDGET * budget, _FEWEST_STEPS)
    return math.ceil(steps * min(1, _MOST_SYMBOLS_AT_FULL_BUDGET / symbols))
