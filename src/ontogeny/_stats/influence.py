"""Metrics that are no plain mean, as one value a row: the metric plus that row's influence on it."""

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._stats.structure import ranks

Weights = Float[np.ndarray, " rows"] | None


def _shares(weights: Weights, rows: int) -> Float[np.ndarray, " rows"]:
    return np.full(rows, 1 / rows) if weights is None else weights / weights.sum()


def _inverse(sizes: np.ndarray) -> np.ndarray:
    """0 for 0."""
    return np.divide(1, sizes, out=np.zeros(np.shape(sizes)), where=sizes > 0)


def average_precision(
    positive: Bool[np.ndarray, " rows"], scores: Float[np.ndarray, " rows"], weights: Weights = None
) -> np.ndarray:
    weights = np.ones(len(scores)) if weights is None else weights
    level = ranks(-scores)
    hits, thinned = np.bincount(level, weights * positive), _inverse(np.bincount(level, weights).cumsum())
    if not hits.any():
        return np.zeros(len(scores))
    precision = hits.cumsum() * thinned
    # A row is among those called at its own threshold and at every lower one.
    gained, diluted = (np.cumsum((hits * each * thinned)[::-1])[::-1][level] for each in (1, precision))
    value = hits @ precision / hits.sum()
    return value + (positive * (precision[level] + gained - value) - diluted) * weights.sum() / hits.sum()


def f1(
    positive: Bool[np.ndarray, " rows"], called: Bool[np.ndarray, " rows"], weights: Weights = None
) -> np.ndarray:
    shares, hits, parts = _shares(weights, len(called)), 2.0 * (positive & called), 1.0 * positive + called
    inverse = _inverse(shares @ parts)
    value = shares @ hits * inverse
    return value + (hits - value * parts) * inverse


def macro_f1(
    targets: Int[np.ndarray, " rows"], predicted: Int[np.ndarray, " rows"], weights: Weights = None
) -> np.ndarray:
    """Over the classes that occur or are predicted."""
    count, right = 1 + max(targets.max(), predicted.max()), targets == predicted
    shares = _shares(weights, len(targets))
    inverse = _inverse(np.bincount(targets, shares, count) + np.bincount(predicted, shares, count))
    each = 2 * np.bincount(targets, shares * right, count) * inverse
    influence = (2 * right - each[targets]) * inverse[targets] - (each * inverse)[predicted]
    return (each.sum() + influence) / np.count_nonzero(inverse)


def balanced_accuracy(
    targets: Int[np.ndarray, " rows"], predicted: Int[np.ndarray, " rows"], weights: Weights = None
) -> np.ndarray:
    """The mean recall of the classes that occur."""
    shares, right = _shares(weights, len(targets)), targets == predicted
    sizes = np.bincount(targets, shares)
    inverse = _inverse(sizes)
    recall = np.bincount(targets, shares * right) / np.where(sizes > 0, sizes, 1)
    return (recall.sum() + (right - recall[targets]) * inverse[targets]) / np.count_nonzero(sizes)


def mean_ratio(
    hits: Float[np.ndarray, "rows classes"],
    parts: Float[np.ndarray, "rows classes"],
    weights: Weights,
    sample_weight: Weights,
) -> np.ndarray:
    """Σ hits / Σ parts, averaged over the classes that have parts."""
    drawn = np.ones(len(hits)) if sample_weight is None else sample_weight
    inverse = _inverse(drawn @ parts)
    each = drawn @ hits * inverse
    leverage = drawn.sum() if weights is None else drawn @ weights / weights
    influence = hits @ inverse - parts @ (each * inverse)
    return (each.sum() + leverage * influence) / max(1, np.count_nonzero(inverse))


def counted_macro_f1(
    counts: Int[np.ndarray, "rows classes"],
    hits: Int[np.ndarray, "rows classes"],
    called: Int[np.ndarray, "rows classes"],
    weights: Weights = None,
    sample_weight: Weights = None,
) -> np.ndarray:
    """`macro_f1` for rows with any number of targets. With `weights`, it is the values' weighted mean."""
    return mean_ratio(2.0 * hits, counts.astype(float) + called, weights, sample_weight)


def root_mean(squares: Float[np.ndarray, " rows"], weights: Weights = None) -> np.ndarray:
    root = np.sqrt(np.average(squares, weights=weights))
    return (root + squares / root) / 2 if root else squares


def r2(truth: np.ndarray, residuals: np.ndarray, weights: Weights = None) -> np.ndarray:
    """Averaged over the outputs. One that is constant counts 1 if it is hit, and else 0."""
    shares = _shares(weights, len(truth))
    truth, squares = (each.reshape(len(truth), -1).astype(float) for each in (truth, residuals))
    truth, squares = truth - truth[shares.argmax()], squares**2
    spread, missed = (truth - shares @ truth) ** 2, shares @ squares
    inverse = _inverse(shares @ spread)
    left = np.where(inverse > 0, missed * inverse, missed > 0)
    return 1 - (left + (squares - left * spread) * inverse).mean(axis=1)
