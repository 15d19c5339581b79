"""What "better" means. Each metric is a mean of one value a row, so any interval for a mean serves it.

Where a metric is no plain mean, a row's value is the metric plus that row's influence on it. So the values of
some rows are not a part of the values of all: take the part of the scores first, with `part`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._stats.auc import auc_values
from ontogeny._stats.intervals import INDEPENDENT, Mean
from ontogeny._stats.structure import ROUNDING, Structure, ranks

RowScores = Mapping[str, np.ndarray]
"""Each row's `loss` and `error`, and for a classifier its `target` and `predicted` class.

With two classes, `positive` marks one of them, and `margin` is its log-odds or any score that rises with
them. With more, the metrics that rank read `probabilities`, a column for each class. With several classes a
row there are the CLASS_SCORES, and `weights` if the rows differ in their count of targets. For a regressor,
`loss` and `error` are squared and absolute, and R² reads `truth` and `residual`, a column for each output.
With a `sample_weight`, the metric is the mean of the values under it.
"""
CLASS_SCORES = ("class_counts", "class_hits", "class_called")
"""For each row and class: its true targets, those of them that were predicted, and all its predictions."""
Weights = Float[np.ndarray, " rows"] | None


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    values: Callable[[RowScores], Float[np.ndarray, " rows"]]
    is_share: bool = True
    """From 0 to 1, and higher is better."""
    is_gain: bool = False
    """Higher is better, though it is no share. What is neither is a loss."""
    judges: Literal["anything", "classes", "values"] = "anything"
    reads: tuple[str, ...] = ()
    """It needs one of these scores."""

    @property
    def higher_is_better(self) -> bool:
        return self.is_share or self.is_gain

    def can_score(self, scores: RowScores) -> bool:
        return not self.reads or any(name in scores for name in self.reads)

    def value(self, scores: RowScores, structure: Structure = INDEPENDENT, weights: Weights = None) -> float:
        """`weights` are scikit-learn's `sample_weight`. A resample gives how often it drew each row."""
        if weights is None:
            return structure.mean(self.values(scores))
        both = weights if structure.weights is None else weights * structure.weights
        return float(np.average(self.values({**scores, "sample_weight": weights}), weights=both))

    def badness(self, scores: RowScores) -> Float[np.ndarray, " rows"]:
        return 1 - self.values(scores) if self.higher_is_better else self.values(scores)

    def from_badness(self, level: float) -> float:
        return 1 - level if self.higher_is_better else level

    def mean(self, scores: RowScores, structure: Structure) -> Mean:
        values = self.values(scores)
        if self.is_share:
            return Mean.of(values, structure, "binary" if np.isin(values, (0, 1)).all() else "share")
        if self.is_gain:
            return Mean.of(values, structure, "below_one" if self is R2 else "signed")
        return Mean.of_losses(values, structure)

    def difference(self, first: RowScores, second: RowScores, structure: Structure) -> Mean:
        """The first model's metric minus the second's, paired on the same rows."""
        return Mean.of(gaps(self.values(first), self.values(second)), structure)


def part(scores: RowScores, rows: np.ndarray | slice) -> RowScores:
    return {name: each[rows] for name, each in scores.items()}


def gaps(first: Float[np.ndarray, " rows"], second: Float[np.ndarray, " rows"]) -> np.ndarray:
    """Rounding is no difference."""
    gap = first.astype(float) - second
    return np.where(np.abs(gap) > ROUNDING * np.abs(first), gap, 0)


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


def _mean_ratio(
    hits: Float[np.ndarray, "rows classes"],
    parts: Float[np.ndarray, "rows classes"],
    weights: Weights,
    sample_weight: Weights,
) -> np.ndarray:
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
    """The same for rows with any number of targets. With `weights`, it is the values' weighted mean."""
    return _mean_ratio(2.0 * hits, counts.astype(float) + called, weights, sample_weight)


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


def _macro_f1_of(rows: RowScores) -> np.ndarray:
    if "predicted" in rows:
        return macro_f1(rows["target"], rows["predicted"], rows.get("sample_weight"))
    counts, hits, called = (rows[name] for name in CLASS_SCORES)
    return counted_macro_f1(counts, hits, called, rows.get("weights"), rows.get("sample_weight"))


def _balanced_accuracy_of(rows: RowScores) -> np.ndarray:
    if "predicted" in rows:
        return balanced_accuracy(rows["target"], rows["predicted"], rows.get("sample_weight"))
    counts, hits, _ = (rows[name].astype(float) for name in CLASS_SCORES)
    return _mean_ratio(hits, counts, rows.get("weights"), rows.get("sample_weight"))


def _f1_of(rows: RowScores) -> np.ndarray:
    return f1(rows["positive"], rows["positive"] != (rows["error"] > 0), rows.get("sample_weight"))


def _ranked_by(values: Callable[..., np.ndarray]) -> Callable[[RowScores], np.ndarray]:
    """Of more than two classes, each that occurs is set against the rest, and they count alike."""

    def of(rows: RowScores) -> np.ndarray:
        weights = rows.get("sample_weight")
        if "margin" in rows:
            return values(rows["positive"], rows["margin"], weights)
        targets, scores = rows["target"], rows["probabilities"]
        classes = np.flatnonzero(np.bincount(targets, weights))
        return sum(values(targets == each, scores[:, each], weights) for each in classes) / len(classes)

    return of


_CLASSES, _RANKS = ("predicted", "class_counts"), ("margin", "probabilities")
LOSS = Metric("loss", "loss", lambda rows: rows["loss"], is_share=False)
LOG_LOSS = Metric("log_loss", "log loss", LOSS.values, is_share=False, judges="classes")
ERROR = Metric("error", "error rate", lambda rows: 1.0 * rows["error"], is_share=False, judges="classes")
ACCURACY = Metric("accuracy", "accuracy", lambda rows: 1.0 - rows["error"], judges="classes")
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _balanced_accuracy_of, judges="classes", reads=_CLASSES
)
F1 = Metric("f1", "F1", _f1_of, judges="classes", reads=("positive",))
MACRO_F1 = Metric("macro_f1", "macro F1", _macro_f1_of, judges="classes", reads=_CLASSES)
AUC = Metric("auc", "AUC", _ranked_by(auc_values), judges="classes", reads=_RANKS)
AVERAGE_PRECISION = Metric(
    "average_precision", "average precision", _ranked_by(average_precision), judges="classes", reads=_RANKS
)
MAE = Metric("mae", "mean absolute error", lambda rows: rows["error"], is_share=False, judges="values")
MSE = Metric("mse", "mean squared error", LOSS.values, is_share=False, judges="values")
RMSE = Metric(
    "rmse",
    "RMSE",
    lambda rows: root_mean(rows["loss"], rows.get("sample_weight")),
    is_share=False,
    judges="values",
)
R2 = Metric(
    "r2",
    "R²",
    lambda rows: r2(rows["truth"], rows["residual"], rows.get("sample_weight")),
    is_share=False,
    is_gain=True,
    judges="values",
    reads=("residual",),
)
METRICS = {
    each.name: each
    for each in (
        *(LOSS, LOG_LOSS, ERROR, ACCURACY, BALANCED_ACCURACY, F1, MACRO_F1, AUC, AVERAGE_PRECISION),
        *(MAE, MSE, RMSE, R2),
    )
}
