"""Whether a regressor predicts its targets in another scale than their own."""

from collections.abc import Callable, Iterator, Mapping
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
_LEAST_BY_A_LINE = 0.5
"""A line that is fitted freely flatters more than a usual scale."""
_STILL_GROWING, _STRAYED = 0.1, 0.3
"""How far outputs may have moved towards the targets, and away, as a part of their size."""
_MOST_LISTED = 8


class Scale(NamedTuple):
    name: str
    undone: str
    """What brings an output back, as code for --forward."""
    undo: Callable[[Values], Values]
    targets: Values


class Match(NamedTuple):
    inputs: int
    scale: Scale
    explained: float
    as_given: float


def best_match(
    outputs: Mapping[int, Values], targets: Values, train: Values, approach: float | None = None
) -> Match | None:
    """The scale of the targets, and of the inputs, in which the outputs fit far better than as given.

    `outputs` are those for each scaling of the inputs, and 0 stands for the inputs as given. `approach` is
    how far the outputs moved towards the targets in the run's later half, if that is known. Outputs that
    still grow towards large targets are a multiple of them too, so a mere factor needs them to have settled.
    """
    if not np.ptp(targets, axis=0).all():
        return None
    as_given = {number: _gains(each, targets).mean() for number, each in outputs.items()}
    least = max(_LEAST_EXPLAINED, max(as_given.values()) / _MOST_AS_GIVEN)

    def best(candidates: list[tuple[int, Scale]], least: float) -> Match | None:
        matches = [
            Match(number, scale, gain.value, as_given[0])
            for number, scale in candidates
            if is_clear(gain := Mean.of(_gains(outputs[number], scale.targets)), least, len(candidates))
            and gain.value > _by_best_line(outputs[number], scale.targets) - _MOST_MISSED
        ]
        return min(
            matches, key=lambda each: (1 - each.explained) * (1 if each.inputs else _MOST_LEFT), default=None
        )

    usual = [(number, scale) for scale in _scales(targets, train) for number in outputs]
    grows = approach is not None and approach > _STILL_GROWING * np.abs(outputs[0]).mean()
    for number, each in outputs.items():
        usual += [(number, scale) for scale in _in_other_units(each, targets) if number or not grows]
    if (match := best(usual, least)) or approach is None:
        return match
    spread = outputs[0].std(axis=0).mean()
    if not -_STRAYED * spread < approach < _STILL_GROWING * spread:
        return None
    return best([(0, scale) for scale in _fitted(outputs[0], targets)], max(least, _LEAST_BY_A_LINE))


def _linear(name: str, targets: Values, centre: np.ndarray, unit: np.ndarray) -> Scale:
    def spelled(values: np.ndarray) -> str:
        listed = ", ".join(f"{each:.7g}" for each in values)
        return f"{values[0]:.7g}" if not np.ptp(values) else f"output.new_tensor([{listed}])"

    undone = f"{spelled(unit)} * output" + f" + {spelled(centre)}" * bool(centre.any())
    undone = undone.replace("+ -", "- ")
    if len(unit) > _MOST_LISTED and (np.ptp(unit) or np.ptp(centre)):
        undone = "unscaled outputs"
    return Scale(name, undone, lambda outputs: unit * outputs + centre, (targets - centre) / unit)


def _scales(targets: Values, train: Values) -> Iterator[Scale]:
    for name, centre, unit in (
        ("standardised targets", train.mean(axis=0), train.std(axis=0)),
        ("targets from 0 to 1", train.min(axis=0), np.ptp(train, axis=0)),
    ):
        if unit.all():
            yield _linear(name, targets, centre, unit)
    if targets.min() > 0:
        yield Scale("the targets' logarithm", "output.exp()", np.exp, np.log(targets))
    if targets.min() >= 0:
        yield Scale("log(1 + target)", "output.expm1()", np.expm1, np.log1p(targets))


def _in_other_units(outputs: Values, targets: Values) -> Iterator[Scale]:
    """By the power of ten that is nearest to the ratio of their sizes."""
    sizes = np.abs(outputs).mean(axis=0)
    if sizes.all() and (powers := np.log10(np.abs(targets).mean(axis=0) / sizes).round()).any():
        factor = f"{10 ** abs(powers[0]):,.0f}"
        how = f"{'divided' if powers[0] > 0 else 'multiplied'} by {factor}"
        yield _linear(
            f"targets {'in other units' if np.ptp(powers) else how}", targets, 0 * powers, 10**powers
        )


def _fitted(outputs: Values, targets: Values) -> Iterator[Scale]:
    """By the least-squares line from each output to its target, if all of them rise."""
    covariance = ((outputs - outputs.mean(axis=0)) * (targets - targets.mean(axis=0))).mean(axis=0)
    if (covariance > 0).all():
        unit = covariance / outputs.var(axis=0)
        centre = targets.mean(axis=0) - unit * outputs.mean(axis=0)
        yield _linear("targets in another linear scale", targets, centre, unit)


def _gains(outputs: Values, targets: Values) -> Float[np.ndarray, " rows"]:
    """Their mean is the explained part of the variance."""
    gains = (targets - targets.mean(axis=0)) ** 2 - (targets - outputs) ** 2
    return (gains / targets.var(axis=0)).mean(axis=1)


def _by_best_line(outputs: Values, targets: Values) -> float:
    return float(np.mean([(pearson(*pair) or 0) ** 2 for pair in zip(outputs.T, targets.T, strict=True)]))
