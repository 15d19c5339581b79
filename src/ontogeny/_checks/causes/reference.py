"""A simple model of the same data. A network that does worse than it has been held back by something."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from scipy import linalg

from ontogeny._data.examples import Examples
from ontogeny._runtime.cache import Arrays
from ontogeny._tasks.base import Splits

_ROWS, _COLUMNS, _PIXELS, _TOKENS = 3000, 512, 256, 1_000_000
_FEWEST_ROWS = 50
_PENALTY = 0.1
"""For each standardised column."""
_DISCOUNT = 0.75


@dataclass(frozen=True)
class Reference:
    """The simple model's results on the first held-out rows."""

    name: str
    kind: str
    """The score by which to compare with it: "error" or "loss"."""
    scores: np.ndarray
    outputs: np.ndarray | None = None


_FITTED = WeakKeyDictionary[Examples, Reference | None]()


def reference_for(splits: Splits) -> Reference | None:
    """A ridge model or a bigram model, fitted once for a profile. None where neither suits the data."""
    if splits.test not in _FITTED:
        fit = _bigrams if splits.task.generates else _ridge
        _FITTED[splits.test] = fit(splits) if has_reference(splits) else None
    return _FITTED[splits.test]


def has_reference(splits: Splits) -> bool:
    task, rows = splits.task, splits.test
    if task.generates:
        return rows.x.shape == rows.y.shape and task.shift == 1
    return (task.picks_one_class or task.predicts_values) and rows.kind != "ids"


def model_inputs(splits: Splits, rows: Examples) -> torch.Tensor | None:
    """The rows as the model gets them, or None unless that is a tensor of floats."""
    if not splits.task.scores_examples or rows.kind not in ("array", "files"):
        return None
    inputs = splits.task.preprocessing.convert(rows.x)
    return inputs.float() if isinstance(inputs, torch.Tensor) and inputs.is_floating_point() else None


def affordable(splits: Splits, most: int) -> int:
    """Up to `most` rows, and fewer of large images, which are slow to decode."""
    first = model_inputs(splits, splits.test[:1])
    return most if first is None else int(np.clip((1 << 24) // first.numel(), 128, most))


def _features(splits: Splits, rows: Examples) -> np.ndarray | None:
    if rows.kind == "text":
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(n_features=_COLUMNS, dtype=np.float32).transform(rows.x).toarray()
    if (inputs := model_inputs(splits, rows)) is None:
        return None
    if inputs.ndim == 4 and inputs[0].numel() > _PIXELS:
        inputs = F.adaptive_avg_pool2d(inputs, max(1, int((_PIXELS / inputs.shape[1]) ** 0.5)))
    return inputs.reshape(len(inputs), -1).numpy()


def _ridge(splits: Splits) -> Reference | None:
    task, count = splits.task, affordable(splits, _ROWS)
    train, test = splits.fit[:count], splits.test[:count]
    x, held_out = _features(splits, train), _features(splits, test)
    if x is None or held_out is None or len(x) < _FEWEST_ROWS or x.shape[1] != held_out.shape[1]:
        return None
    spread = x.std(axis=0)
    columns = np.argsort(-spread, kind="stable")[: min(_COLUMNS, int((spread > 0).sum()))]
    if not len(columns):
        return None
    centre = x.mean(axis=0)[columns]
    x, held_out = ((each[:, columns] - centre) / spread[columns] for each in (x, held_out))
    y = task.targets(train)
    y = (y[:, None] == np.arange(max(task.outputs, 2))) if task.picks_one_class else y
    gram = (x.T @ x).astype(float) + _PENALTY * len(columns) * np.eye(len(columns))
    outputs = held_out @ linalg.solve(gram, x.T @ (y - y.mean(axis=0)), assume_a="sym") + y.mean(axis=0)
    if task.picks_one_class:
        return Reference("a linear model", "error", outputs.argmax(axis=1) != task.targets(test), outputs)
    return Reference("a linear model", "loss", task.scores(outputs, task.targets(test))["loss"], outputs)


def _bigrams(splits: Splits) -> Reference | None:
    """Counts with absolute discounting, which fall back on the token frequencies."""
    task, size = splits.task, splits.task.vocabulary

    def pairs(rows: Examples) -> Arrays:
        queries = task.queries_of(rows)
        before = np.take_along_axis(queries.inputs, queries.outputs, axis=1).astype(np.int64)
        return {"code": before * size + queries.targets, "weights": queries.weights}

    fit = splits.fit[: max(1, _TOKENS // splits.fit.x.shape[1])]
    train, test = pairs(fit), pairs(splits.test)
    seen, counts = np.unique(train["code"][train["weights"] > 0], return_counts=True)
    if not len(seen):
        return None
    before, target = np.divmod(test["code"], size)
    totals, kinds = (np.bincount(seen // size, each, size)[before] for each in (counts, None))
    places = np.searchsorted(seen, test["code"]).clip(max=len(seen) - 1)
    own = np.where(seen[places] == test["code"], counts[places] - _DISCOUNT, 0)
    chances = (own + (_DISCOUNT * kinds + 1) * task.frequencies(fit)[target]) / (totals + 1)
    return Reference("a bigram model", "loss", -(np.log(chances) * test["weights"]).sum(axis=1))
