"""What "better" means. Each metric is a mean of one value a row, so any interval for a mean serves it.

Where a metric is no plain mean, a row's value is the metric plus that row's influence on it. So the values of
some rows are not a part of the values of all: take the part of the scores first, with `part`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Literal

import numpy as np
from jaxtyping import Float

from ontogeny._stats.auc import auc_values
from ontogeny._stats.influence import (
    Weights,
    average_precision,
    balanced_accuracy,
    counted_macro_f1,
    f1,
    macro_f1,
    mean_ratio,
    r2,
    root_mean,
)
from ontogeny._stats.intervals import INDEPENDENT, Mean
from ontogeny._stats.rare import (
    class_sizes,
    with_another_extreme,
    with_doubt_of_skew,
    with_rare_classes,
    with_self_counting,
    with_unseen,
)
from ontogeny._stats.structure import ROUNDING, Structure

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
    def by_class(self) -> bool:
        """Whether a rare class counts as much as a common one."""
        return self.judges == "classes" and bool(self.reads)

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
            is_binary = not self.by_class and np.isin(values, (0, 1)).all()
            mean = Mean.of(values, structure, "binary" if is_binary else "share")
        elif self.is_gain:
            mean = Mean.of(values, structure, "below_one" if self is R2 else "signed")
        else:
            mean = Mean.of_losses(values, structure)
        return self.widened(mean, values, scores, structure)

    def difference(self, first: RowScores, second: RowScores, structure: Structure) -> Mean:
        """The first model's metric minus the second's, paired on the same rows."""
        values = gaps(self.values(first), self.values(second))
        return self.widened(Mean.of(values, structure), values, first, structure)

    def widened(self, mean: Mean, values: np.ndarray, scores: RowScores, structure: Structure) -> Mean:
        """Allow for what few rows cannot show, in a score or a difference. With ample rows it stays."""
        if self in (ACCURACY, ERROR):
            if mean.shape != "signed":
                return mean
            # Classifiers that agree on every row may differ on the next.
            return with_unseen(_without(mean, "outliers", "constant"), 1 / mean.effective_rows)
        if self is GIVEN_LOSS and not np.isin(scores["loss"], (0, 1)).all():
            return with_doubt_of_skew(with_another_extreme(mean, values, structure), values, structure)
        if not self.by_class:
            is_skewed = self in (LOSS, LOG_LOSS, MAE, MSE, RMSE, R2)
            return with_another_extreme(mean, values, structure) if is_skewed else mean
        sizes, reach = self._classes(mean, scores, structure)
        if mean.shape == "share" and not 0 < mean.value < 1:
            # A perfect score shows no spread. The rarest class's rows then count as that many successes.
            mean = replace(mean, effective_rows=float(sizes.min()))
        elif structure.groups is not None or self is AVERAGE_PRECISION:
            mean = with_another_extreme(mean, values, structure)
        mean = with_rare_classes(_without(mean, "outliers", "constant"), sizes, reach)
        return with_self_counting(mean, sizes) if self is AVERAGE_PRECISION and len(sizes) > 1 else mean

    def _classes(self, mean: Mean, scores: RowScores, structure: Structure) -> tuple[np.ndarray, float]:
        """The effective rows of each class that is judged, and how far one class can move the metric."""
        if "class_counts" in scores:
            sizes = np.count_nonzero(scores["class_counts"], axis=0)
            return (sizes[sizes > 0], 1 / np.count_nonzero(sizes)) if sizes.any() else (np.ones(1), 1)
        of_positives = self is F1 or (self is AVERAGE_PRECISION and "margin" in scores)
        targets = scores["positive" if of_positives or "target" not in scores else "target"].astype(np.int64)
        sizes, reach = class_sizes(targets, mean, structure)[-1 if of_positives else 0 :], 1.0
        if self is AUC:
            # A row seldom falls from the top of a ranking to its bottom, and hardly ever for one model alone.
            reach = 0.15 if mean.shape == "signed" else 0.5
        elif self in (F1, MACRO_F1) and mean.shape == "share":
            # A hit counts up to twice where a class is seldom predicted.
            counts = np.bincount(targets)
            rarest = 1 if self is F1 else np.where(counts, counts, np.inf).argmin()
            own = targets == rarest
            called = own != (scores["error"] > 0) if self is F1 else scores["predicted"] == rarest
            reach = max(1, 2 * own.sum() / max(1, own.sum() + called.sum()))
        return sizes, reach * (0.6 if of_positives else 1 / len(sizes))


def _without(mean: Mean, *doubts: str) -> Mean:
    return replace(mean, doubts=tuple(doubt for doubt in mean.doubts if doubt not in doubts))


def part(scores: RowScores, rows: np.ndarray | slice) -> RowScores:
    return {name: each[rows] for name, each in scores.items()}


def gaps(first: Float[np.ndarray, " rows"], second: Float[np.ndarray, " rows"]) -> np.ndarray:
    """Rounding is no difference."""
    gap = first.astype(float) - second
    return np.where(np.abs(gap) > ROUNDING * np.abs(first), gap, 0)


def _macro_f1_of(rows: RowScores) -> np.ndarray:
    if "predicted" in rows:
        return macro_f1(rows["target"], rows["predicted"], rows.get("sample_weight"))
    counts, hits, called = (rows[name] for name in CLASS_SCORES)
    return counted_macro_f1(counts, hits, called, rows.get("weights"), rows.get("sample_weight"))


def _balanced_accuracy_of(rows: RowScores) -> np.ndarray:
    if "predicted" in rows:
        return balanced_accuracy(rows["target"], rows["predicted"], rows.get("sample_weight"))
    counts, hits, _ = (rows[name].astype(float) for name in CLASS_SCORES)
    return mean_ratio(hits, counts, rows.get("weights"), rows.get("sample_weight"))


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
        each = (values(targets == label, scores[:, label], weights) for label in classes)
        return sum(each, np.zeros(len(targets))) / len(classes)

    return of


_CLASSES, _RANKS = ("predicted", "class_counts"), ("margin", "probabilities")
LOSS = Metric("loss", "loss", lambda rows: rows["loss"], is_share=False)
GIVEN_LOSS = replace(LOSS, values=itemgetter("loss"))
"""Losses of any kind, such as a user's own column. Their tail may be as heavy as can be."""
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
