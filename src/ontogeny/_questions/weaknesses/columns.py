"""Columns that tell the label by themselves, from the table alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ontogeny._questions.weaknesses.trials import Giveaway, Part, Standing
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.sampling import stream

DECISIVE, TELLING, NEARLY_PERFECT = 0.85, 0.95, 0.97
"""What a column scores alone, from where it may be a shortcut, leakage, and leakage that is a problem."""
_BINS = 32
_FOR_A_CLASS = 2


class Table(NamedTuple):
    x: Float[np.ndarray, "rows columns"]
    y: np.ndarray
    """Classes, or floats with a column for each target."""

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> "Table":
        return cls(x.reshape(len(x), -1).astype(float).clip(-1e37, 1e37), y)

    @property
    def classifies(self) -> bool:
        return self.y.ndim == 1

    def merits(self, predicted: np.ndarray) -> Float[np.ndarray, " rows"]:
        """Their mean is the balanced accuracy, or the share of the variance that is explained."""
        if self.classifies:
            counts = np.bincount(self.y)
            return 1 - (predicted != self.y) * len(self.y) / (counts[self.y] * (counts > 0).sum())
        squares = (predicted.reshape(self.y.shape) - self.y) ** 2
        return 1 - squares.mean(axis=1) / (self.y.var(axis=0).mean() or np.inf)


def propose_columns(table: Table, shape: tuple[int, ...]) -> list[Part]:
    (x, y), parts = table, list[Part]()
    labels, which = np.unique(y, return_inverse=True)
    cuts, apart = np.quantile(x, np.arange(1, _BINS) / _BINS, axis=0), np.zeros((x.shape[1], len(labels)))
    for column, values in enumerate(x.T):
        # A value that is itself a cut gets a bin of its own, so that a rare flag stands apart.
        bins = sum(np.searchsorted(cuts[:, column], values, side) for side in ("left", "right"))
        counts = np.bincount(bins * len(labels) + which, minlength=2 * _BINS * len(labels))
        inside = counts.reshape(-1, len(labels))
        outside = inside.sum(axis=1, keepdims=True) - inside
        apart[column] = np.maximum(inside / inside.sum(0), outside / outside.sum(0)).sum(axis=0) / 2
    for label, scores in zip(labels.tolist(), apart.T, strict=True):
        for column in np.argsort(-scores, kind="stable")[:_FOR_A_CLASS].tolist():
            if scores[column] > DECISIVE:
                is_flag = scores[column] > NEARLY_PERFECT and len(np.unique(x[:, column])) == 2
                own: Standing = "distinct" if is_flag else "plain"
                parts.append(
                    Part(
                        label=label,
                        strength=scores[column],
                        standing="giveaway" if apart[column].mean() > TELLING else own,
                        mask=(np.arange(x.shape[1]) == column).reshape(shape),
                        column=column,
                    )
                )
    return parts


def giveaway(column: int, train: Table, test: Table, predicted: np.ndarray) -> Giveaway | None:
    """What the column does alone and the other columns without it, if it alone does well."""
    from sklearn import ensemble, linear_model, tree

    own, new = (each.x[:, [column]] for each in (train, test))
    target = train.y if train.classifies or train.y.shape[1] > 1 else train.y[:, 0]
    chance = 1 / len(np.unique(test.y)) if train.classifies else 0.0
    if train.classifies:
        leaves = 4 * len(np.unique(train.y))
        simple = [
            tree.DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=3, class_weight="balanced")
        ]
        rest = [ensemble.RandomForestClassifier(30, class_weight="balanced", random_state=0)]
    else:
        simple = [tree.DecisionTreeRegressor(max_leaf_nodes=_BINS), linear_model.LinearRegression()]
        rest = [
            ensemble.RandomForestRegressor(30, max_features=0.3, min_samples_leaf=5, random_state=0),
            linear_model.Ridge(),
        ]
    alone = max(test.merits(each.fit(own, target).predict(new)).mean() for each in simple)
    if alone < DECISIVE or train.x.shape[1] == 1:
        return None
    without, lacking = (np.delete(each.x, column, axis=1) for each in (train, test))
    others = max((test.merits(each.fit(without, target).predict(lacking)) for each in rest), key=np.mean)
    model, tell_nothing = test.merits(predicted), not is_clear(Mean.of(others - chance), 0.03)
    if train.classifies:
        # A copy of the label leaves a gap between the classes. A threshold on a measurement does not.
        shaken = new + stream(0, "shaken").normal(0, 0.2 * new.std(), new.shape)
        has_gap = test.merits(simple[0].predict(shaken)).mean() > alone - 0.03
        flatters, defines = is_clear(Mean.of(model - others), 0.02), tell_nothing and not has_gap
    else:
        flatters, defines = 1 - others.mean() > 4 * (1 - model.mean()), tell_nothing
    return Giveaway(
        column=column,
        alone=alone,
        model=model.mean(),
        others=others.mean(),
        flatters=flatters,
        defines=defines,
    )
