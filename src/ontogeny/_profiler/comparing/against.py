"""Two experiments on the same rows."""

from collections.abc import Sequence

import numpy as np

from ontogeny._profiler.schema import Comparison, Difference
from ontogeny._questions.history import Quantity
from ontogeny._stats.intervals import Mean


def compare(own: Sequence[dict[str, Quantity]], other: Sequence[dict[str, Quantity]]) -> Comparison:
    covers_seeds = min(len(own), len(other)) > 1
    shared = [name for name in own[0] if all(name in run for run in (*own, *other))]
    sides = {name: [[run[name] for run in side] for side in (own, other)] for name in shared}
    return Comparison(
        differences=[_difference(name, *both) for name, both in sides.items()], covers_seeds=covers_seeds
    )


def _difference(name: str, own: list[Quantity], other: list[Quantity]) -> Difference:
    first = own[0]
    gaps = np.mean([each.values for each in own], 0) - np.mean([each.values for each in other], 0)
    if first.structure is None:
        mean = Mean.plain(float(gaps[0]), float(gaps[1:].std()), len(gaps))
    else:
        mean = Mean.of(gaps, first.structure)
    levels = [np.array([each.value for each in side]) for side in (own, other)]
    for seeds in levels:
        if len(seeds) > 1:
            mean = mean.minus(Mean.of(seeds - seeds.mean()))
    numbers = np.array([levels[0].mean(), levels[1].mean(), mean.value, *mean.interval()])
    shown = (np.exp(numbers.clip(max=100)) if first.logarithm else numbers).tolist()
    clear = numbers[3] * numbers[4] > 0 and abs(mean.value) > 1e-12
    return Difference(
        quantity=name, own=shown[0], other=shown[1], mean=shown[2], interval=shown[3:], clear=clear
    )
