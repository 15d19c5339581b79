"""Whether a regressor predicts its targets in one of the usual scales of training, and not in their own."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.moments import pearson

Values = Float[np.ndarray, "rows targets"]

_LEAST_EXPLAINED = 0.3
"""Of the variance. Random weights can explain a fifth of standardised targets."""
_MOST_MISSED = 0.05
"""Against the best line. A barely trained model also follows its targets, but in no such scale."""
_MOST_AS_GIVEN = 0.5
"""Of what the scale explains. Outputs that are merely shrunk or shifted get more."""
_MOST_LEFT = 0.75
"""Of what the inputs as given leave unexplained, for other inputs to be named too."""


class Scale(NamedTuple):
    name: str
    undone: str
    """What brings an output back."""
    targets: Values


class Match(NamedTuple):
    inputs: int
    scale: Scale
    explained: float
    as_given: float


def best_match(outputs: Mapping[int, Values], targets: Values, train: Values) -> Match | None:
    """`outputs` are those for each scaling of the inputs, and 0 stands for the inputs as given."""
    if not np.ptp(targets, axis=0).all():
        return None
    as_given = {number: _gains(each, targets).mean() for number, each in outputs.items()}
    least, scales = max(_LEAST_EXPLAINED, max(as_given.values()) / _MOST_AS_GIVEN), [*_scales(targets, train)]
    matches = [
        Match(number, scale, gain.value, as_given[0])
        for number, each in outputs.items()
        for scale in scales
        if is_clear(gain := Mean.of(_gains(each, scale.targets)), least, len(outputs) * len(scales))
        and gain.value > _by_best_line(each, scale.targets) - _MOST_MISSED
    ]
    return min(
        matches, key=lambda each: (1 - each.explained) * (1 if each.inputs else _MOST_LEFT), default=None
    )


def _scales(targets: Values, train: Values) -> Iterator[Scale]:
    for name, centre, unit in (
        ("standardised targets", train.mean(axis=0), train.std(axis=0)),
        ("targets from 0 to 1", train.min(axis=0), np.ptp(train, axis=0)),
    ):
        if unit.all():
            undone = f"{unit[0]:.7g} * output + {centre[0]:.7g}" if len(unit) == 1 else "unscaled outputs"
            yield Scale(name, undone, (targets - centre) / unit)
    if targets.min() > 0:
        yield Scale("the targets' logarithm", "output.exp()", np.log(targets))
    if targets.min() >= 0:
        yield Scale("log(1 + target)", "output.expm1()", np.log1p(targets))


def _gains(outputs: Values, targets: Values) -> Float[np.ndarray, " rows"]:
    """Their mean is the explained part of the variance."""
    gains = (targets - targets.mean(axis=0)) ** 2 - (targets - outputs) ** 2
    return (gains / targets.var(axis=0)).mean(axis=1)


def _by_best_line(outputs: Values, targets: Values) -> float:
    return float(np.mean([(pearson(*pair) or 0) ** 2 for pair in zip(outputs.T, targets.T, strict=True)]))
