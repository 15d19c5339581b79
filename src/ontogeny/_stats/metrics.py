"""What "better" means. Each metric is a mean of one value a row, so any interval for a mean serves it.

Where a metric is no plain mean, a row's value is the metric plus that row's influence on it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._stats.auc import auc_values
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure, ranks

RowScores = Mapping[str, np.ndarray]
"""Each row's `loss` and `error`, and for a classifier its `target` and `predicted` class.

With two classes, `positive` marks the rarer one, and `margin` is its log-odds. With several classes a row
there are the CLASS_SCORES, and `weights` if the rows differ in their count of targets.
"""
CLASS_SCORES = ("class_counts", "class_hits", "class_called")
"""For each row and class: its true targets, those of them that were predicted, and all its predictions."""


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    values: Callable[[RowScores], Float[np.ndarray, " rows"]]
    is_share: bool = True
    """From 0 to 1, and higher is better. The others are losses."""

    def badness(self, scores: RowScores) -> Float[np.ndarray, " rows"]:
        return 1 - self.values(scores) if self.is_share else self.values(scores)

    def mean(self, scores: RowScores, structure: Structure) -> Mean:
        values = self.values(scores)
        if not self.is_share:
            return Mean.of_losses(values, structure)
        return Mean.of(values, structure, "binary" if np.isin(values, (0, 1)).all() else "share")


def average_precision(positive: Bool[np.ndarray, " rows"], scores: Float[np.ndarray, " rows"]) -> np.ndarray:
    if not positive.any():
        return np.zeros(len(scores))
    level = ranks(-scores)
    hits, called = np.bincount(level, positive), np.bincount(level).cumsum()
    precision = hits.cumsum() / called
    # A row is among those called at its own threshold and at every lower one.
    gained, diluted = (np.cumsum((hits * each / called)[::-1])[::-1][level] for each in (1, precision))
    value = hits @ precision / hits.sum()
    return value + (positive * (precision[level] + gained - value) - diluted) / positive.mean()


def macro_f1(targets: Int[np.ndarray, " rows"], predicted: Int[np.ndarray, " rows"]) -> np.ndarray:
    """Over the classes that occur or are predicted."""
    count, right = 1 + max(targets.max(), predicted.max()), targets == predicted
    sizes = np.bincount(targets, minlength=count) + np.bincount(predicted, minlength=count)
    inverse = 1 / sizes.clip(min=1)
    f1 = 2 * np.bincount(targets, right, minlength=count) * inverse
    influence = (2 * right - f1[targets]) * inverse[targets] - (f1 * inverse)[predicted]
    return (f1.sum() + len(targets) * influence) / (sizes > 0).sum()


def counted_macro_f1(
    counts: Int[np.ndarray, "rows classes"],
    hits: Int[np.ndarray, "rows classes"],
    called: Int[np.ndarray, "rows classes"],
    weights: Float[np.ndarray, " rows"] | None = None,
) -> np.ndarray:
    """The same for rows with any number of targets. With `weights`, it is the values' weighted mean."""
    parts = counts.astype(float) + called
    sizes = parts.sum(axis=0)
    inverse = 1 / sizes.clip(min=1)
    f1 = 2 * hits.sum(axis=0) * inverse
    influence = 2 * (hits @ inverse) - parts @ (f1 * inverse)
    leverage = len(counts) if weights is None else weights.sum() / weights
    return (f1.sum() + leverage * influence) / max(1, (sizes > 0).sum())


def _macro_f1_of(rows: RowScores) -> np.ndarray:
    if "predicted" in rows:
        return macro_f1(rows["target"], rows["predicted"])
    counts, hits, called = (rows[name] for name in CLASS_SCORES)
    return counted_macro_f1(counts, hits, called, rows.get("weights"))


def ranking(
    targets: Int[np.ndarray, " rows"], scores: Float[np.ndarray, "rows classes"], most: int
) -> np.ndarray:
    """The AUC of each class against the rest, averaged over the `most` commonest."""
    counts = np.bincount(targets)
    classes = [each for each in np.argsort(-counts)[:most] if 2 <= counts[each] <= len(targets) - 2]
    return np.mean(
        [auc_values(targets == each, scores[:, each]) for each in classes] or [np.full(len(targets), 0.5)],
        axis=0,
    )


def root_mean(squares: Float[np.ndarray, " rows"]) -> np.ndarray:
    root = np.sqrt(squares.mean())
    return (root + squares / root) / 2 if root else squares


LOSS = Metric("loss", "loss", lambda rows: rows["loss"], is_share=False)
RMSE = Metric("rmse", "RMSE", lambda rows: root_mean(rows["loss"]), is_share=False)
ACCURACY = Metric("accuracy", "accuracy", lambda rows: 1.0 - rows["error"])
AVERAGE_PRECISION = Metric(
    "average_precision", "average precision", lambda rows: average_precision(rows["positive"], rows["margin"])
)
MACRO_F1 = Metric("macro_f1", "macro F1", _macro_f1_of)
METRICS = {each.name: each for each in (LOSS, RMSE, ACCURACY, AVERAGE_PRECISION, MACRO_F1)}
