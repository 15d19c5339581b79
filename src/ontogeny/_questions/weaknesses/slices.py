"""Rules that pick out rows with twice the error. Half of the rows suggest them, and the rest confirm."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

FEWEST_ROWS = 8
"""Of a slice, in each half."""
_MOST_ROWS, _MOST_VALUES, _FEW_NUMBERS = 5000, 50, 12
_ROUNDS, _LARGEST_SHARE = 3, 0.6
_LEAST_GAIN = 8
"""The squared z that a split needs."""

Rows = Bool[np.ndarray, " rows"]


class Feature(NamedTuple):
    name: str
    values: np.ndarray
    equals: str | None = None
    """The value that it flags."""
    is_input: bool = False


def features_of(columns: Mapping[str, np.ndarray]) -> Iterator[Feature]:
    """From columns of text. Many different numbers are a measurement, and all else are categories."""
    for name, cells in columns.items():
        counts = Counter(cells.tolist())
        with suppress(ValueError, TypeError):
            numbers = np.where(cells == "", "nan", cells).astype(np.float32)
            if len(counts) > _FEW_NUMBERS and not np.isinf(numbers).any():
                yield Feature(name, numbers)
                counts = Counter({"": counts[""]})
        for value, count in counts.most_common(_MOST_VALUES):
            if 2 * FEWEST_ROWS <= count < len(cells):
                yield Feature(name, cells == value, value)


@dataclass(frozen=True)
class Condition:
    feature: Feature
    above: bool
    cut: float

    @property
    def rows(self) -> Rows:
        return self.feature.values > self.cut if self.above else self.feature.values <= self.cut

    def __str__(self) -> str:
        name, values, equals, _ = self.feature
        if equals is not None:
            return f"{name}{'=' if self.above else '≠'}{equals or '(empty)'}"
        if len(own := np.unique(values[self.rows])) == 1:
            return f"{name}={own[0]:g}"
        return f"{name} {'>' if self.above else '≤'} {self.cut:.9g}"


@dataclass(frozen=True)
class Found:
    conditions: tuple[Condition, ...]

    @property
    def rows(self) -> Rows:
        return np.all([each.rows for each in self.conditions], axis=0)

    @property
    def rule(self) -> str:
        return " and ".join(map(str, self.conditions))


def weak_slices(
    features: list[Feature],
    errors: Float[np.ndarray, " rows"],
    suggests: Rows,
    structure: Structure,
    least: float,
) -> list[Found]:
    """The error must exceed the rest's by `least` too. Columns that are no inputs are searched first."""
    families = ([each for each in features if each.is_input == kind] for kind in (False, True))
    tried = [found for family in families if family for found in _suggested(family, errors, suggests)]
    confirmed: list[Found] = []
    for found in tried:
        inside, outside = found.rows & ~suggests, ~found.rows & ~suggests
        is_new = all((found.rows & each.rows).sum() < found.rows.sum() / 2 for each in confirmed)
        if is_new and min(inside.sum(), outside.sum()) >= FEWEST_ROWS:
            own, rest = (Mean.of(errors[each], structure[each]) for each in (inside, outside))
            if own.value >= 2 * rest.value and is_clear(own.minus(rest), least, len(tried)):
                confirmed.append(found)
    return confirmed


def _suggested(features: list[Feature], errors: np.ndarray, suggests: Rows) -> Iterator[Found]:
    """The worst node of a tree of depth 2, and again without that node's rows."""
    from sklearn.tree import DecisionTreeRegressor

    left = np.flatnonzero(suggests)[:_MOST_ROWS]
    for _ in range(_ROUNDS):
        if len(left) < 4 * FEWEST_ROWS or not (spread := errors[left].std()):
            return
        x = np.column_stack([each.values[left] for each in features]).clip(-1e37, 1e37).astype(np.float32)
        values = (errors[left] - errors[left].mean()) / spread
        tree = DecisionTreeRegressor(
            max_depth=2,
            min_samples_leaf=max(FEWEST_ROWS, len(left) // 100),
            min_impurity_decrease=_LEAST_GAIN / len(left),
            random_state=0,
        ).fit(x, values)
        merits = []
        for found in _nodes(tree.tree_, features):
            inside = found.rows[left]
            if 0 < (share := inside.mean()) <= _LARGEST_SHARE:
                own, rest = errors[left][inside].mean(), errors[left][~inside].mean()
                squared_z = ((own - rest) / spread) ** 2 * share * (1 - share) * len(left)
                # A second condition must pay for itself, since the tree had so many to choose from.
                cost = _LEAST_GAIN + 0.15 * squared_z if found.conditions[1:] else 0
                merits += [(squared_z - cost, found)] * bool(own > 1.6 * rest)
        if not merits:
            return
        yield (best := max(merits, key=lambda each: each[0])[1])
        left = left[~best.rows[left]]


def _nodes(
    tree: Any, features: list[Feature], node: int = 0, path: tuple[Condition, ...] = ()
) -> Iterator[Found]:
    children = tree.children_left[node], tree.children_right[node]
    if children[0] < 0:
        return
    feature = features[tree.feature[node]]
    cut = _rounded(float(tree.threshold[node]), feature.values)
    for above, child in zip((False, True), children, strict=True):
        kept = [each for each in path if each.feature is not feature or each.above != above]
        yield Found(own := (*kept, Condition(feature, above, cut)))
        yield from _nodes(tree, features, child, own)


def _rounded(cut: float, values: np.ndarray) -> float:
    """With the fewest digits, from two on, that move no more than one row in 200 across it."""
    shorter = (float(f"{cut:.{digits}g}") for digits in range(2, 10))
    return next((each for each in shorter if np.mean((values > each) != (values > cut)) <= 0.005), cut)


def is_a_class(found: Found, labels: np.ndarray, wrong: np.ndarray, weak: list[int]) -> bool:
    """Whether the rule is a class by another name, or only says where the inputs of a weak class lie."""
    rows, sound = found.rows, ~np.isin(labels, weak)
    own = labels == np.bincount(labels[rows]).argmax()
    if (own ^ rows).sum() < 0.1 * own.sum():
        return True
    if not weak or not all(each.feature.is_input for each in found.conditions):
        return False
    return bool(
        sound[rows].mean() < 0.75 * sound[~rows].mean() and wrong[rows & ~sound].sum() > wrong[rows].sum() / 2
    )


def is_borderline(found: Found, labels: np.ndarray, predicted: np.ndarray, sureness: np.ndarray) -> bool:
    """Whether the rule is about inputs that tell classes apart, and the model's doubt explains its errors."""
    if not all(each.feature.is_input for each in found.conditions):
        return False
    # Class weights shift what a probability means, so each answer has its own error rates.
    wrong, expected = predicted != labels, np.zeros(len(labels))
    for answer in np.unique(predicted):
        rows = np.flatnonzero(predicted == answer)
        for alike in np.array_split(rows[np.argsort(sureness[rows])], np.clip(len(rows) // 40, 1, 10)):
            expected[alike] = wrong[alike].mean()
    counts = np.bincount(labels)

    def tells(values: np.ndarray) -> bool:
        gaps = np.bincount(labels, values - values.mean()) / (counts * (1 - counts / len(labels))).clip(min=1)
        return bool((abs(gaps) > values.std() * np.maximum(0.5, 3 / np.sqrt(counts.clip(min=1)))).any())

    surprise = Mean.of((wrong - 1.5 * expected)[found.rows])
    return not is_clear(surprise) and any(tells(each.feature.values) for each in found.conditions)
