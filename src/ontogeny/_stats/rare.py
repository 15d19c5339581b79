"""What a sample cannot show. A class whose five rows are all right has no spread, and is not sure."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from ontogeny._stats.intervals import FEWEST_EVENTS, Doubt, Mean
from ontogeny._stats.structure import Structure

_UNSEEN_EVENTS = 2
_AMPLE_EVENTS = 8
_HARMLESS_SHARE = 0.05
_ROWS_PER_SQUARED_SKEWNESS = 25


def with_unseen(mean: Mean, step: float) -> Mean:
    """Add the variance of two more rows that each move the mean by `step`, until that of eight is seen.

    Bonett and Price (2012) add two such rows to a paired difference of shares.
    """
    seen = mean.standard_error**2
    variance = max(seen, min(seen + _UNSEEN_EVENTS * step**2, _AMPLE_EVENTS * step**2))
    return replace(mean, standard_error=variance**0.5)


def with_rare_classes(mean: Mean, sizes: Float[np.ndarray, " classes"], reach: float) -> Mean:
    """`reach` is how far the metric moves if every row of one class goes from right to wrong."""
    doubts: tuple[Doubt, ...] = (*mean.doubts, "rare_class") if sizes.min() < FEWEST_EVENTS else mean.doubts
    # The spread within a class of n rows falls short by one part in n, and a share's is at most a quarter.
    short = reach**2 * np.sum(0.25 / sizes[sizes < _AMPLE_EVENTS] ** 2)
    mean = replace(mean, standard_error=float(np.sqrt(mean.standard_error**2 + short)), doubts=doubts)
    return with_unseen(mean, reach / (sizes.min() + 1))


def class_sizes(targets: Int[np.ndarray, " rows"], mean: Mean, structure: Structure) -> np.ndarray:
    """Of each class that occurs, as many independent rows as its own are worth."""
    counts = np.bincount(targets)
    least = np.ones(len(counts))
    if structure.groups is not None:
        cells, sizes = np.unique(structure.groups * len(counts) + targets, return_counts=True)
        least = counts**2.0 / np.bincount(cells % len(counts), sizes**2.0, len(counts)).clip(min=1)
    return np.maximum(counts * mean.effective_rows / mean.rows, least)[counts > 0]


def with_another_extreme(mean: Mean, values: Float[np.ndarray, " rows"], structure: Structure) -> Mean:
    """Add two more like the most extreme row or group, as far as it holds over 5% of the variance.

    A small sample of skewed losses that misses the tail has both a low mean and a low spread.
    """
    if structure.kind == "ordered" or not mean.standard_error:
        return mean
    residuals = (values - mean.value) * (1 if structure.weights is None else structure.weights)
    squares = (residuals if structure.groups is None else np.bincount(structure.groups, residuals)) ** 2
    excess = max(squares.max() / squares.sum() - _HARMLESS_SHARE, 0) if squares.any() else 0
    return replace(mean, standard_error=float(mean.standard_error * (1 + 2 * excess) ** 0.5))


def with_doubt_of_skew(mean: Mean, values: Float[np.ndarray, " rows"], structure: Structure) -> Mean:
    """Doubt a mean that fails Cochran's rule: it needs 25 rows for each unit of squared skewness.

    No widening makes up for a tail so heavy that most samples miss the rows that decide the mean.
    """
    residuals = (values - mean.value) * (1 if structure.weights is None else structure.weights)
    if {"outliers", "constant"} & set(mean.doubts) or not (size := np.linalg.norm(residuals)):
        return mean
    is_skewed = _ROWS_PER_SQUARED_SKEWNESS * np.sum((residuals / size) ** 3) ** 2 > 1
    return replace(mean, doubts=(*mean.doubts, "skewed")) if is_skewed else mean


def with_self_counting(mean: Mean, sizes: Float[np.ndarray, " classes"]) -> Mean:
    """Average precision counts each positive row in its own precision, which flatters a small class.

    Over many classes the spread averages out and this does not, so the interval grows by about as much.
    """
    level = abs(mean.value)
    bias = level * (1 - level) * np.mean(np.log1p(sizes) / sizes)
    return replace(mean, standard_error=float(mean.standard_error + bias / 2))
