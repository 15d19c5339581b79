"""Recall, precision and confusions, and the classes that lag far behind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool

from ontogeny._questions.weaknesses.schema import Confusion
from ontogeny._schema.base import CONFIDENCE
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import RowScores
from ontogeny._stats.structure import Structure

_FEWEST_ROWS = 5
_MOST_WEAK, _MOST_COMPARED, _MOST_CONFUSIONS = 20, 20, 3


@dataclass(frozen=True)
class Tally:
    """Of one checkpoint, with one class a row or with several."""

    scores: RowScores
    structure: Structure

    def has(self, label: int) -> Bool[np.ndarray, " rows"]:
        scores = self.scores
        return scores["target"] == label if "target" in scores else scores["class_counts"][:, label] > 0

    def called(self, label: int) -> Bool[np.ndarray, " rows"]:
        scores = self.scores
        return scores["predicted"] == label if "target" in scores else scores["class_called"][:, label] > 0

    @cached_property
    def recalls(self) -> dict[int, Mean]:
        """Of the classes that occur."""
        scores = self.scores
        labels = np.unique(scores["target"] if "target" in scores else scores["class_counts"].nonzero()[1])
        rows = {label: self.has(label) for label in labels.tolist()}
        return {
            label: Mean.of(self.called(label)[own], self.structure[own], "binary")
            for label, own in rows.items()
        }

    def precision(self, label: int) -> float | None:
        return float(self.has(label)[called].mean()) if (called := self.called(label)).any() else None

    def confusions(self, label: int, names: tuple[str, ...]) -> list[Confusion]:
        if "target" not in self.scores:
            return []
        counts = np.bincount(self.scores["predicted"][self.has(label) & ~self.called(label)])
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]
        return [Confusion(label=names[each], rows=counts[each]) for each in commonest if counts[each]]

    def usual(self, label: int) -> float:
        """The median recall of the other classes."""
        labels, values = self._counted
        return float(np.median(others)) if len(others := values[labels != label]) else 0.0

    @cached_property
    def weak(self) -> list[int]:
        """Under half of the usual recall, and beyond doubt under three quarters. The worst come first."""
        labels, values = self._counted
        confidence = 1 - (1 - CONFIDENCE) / max(len(labels), 1)
        return [
            label
            for label in labels[np.argsort(values, kind="stable")].tolist()
            if self.recalls[label].value < self.usual(label) / 2
            and self.recalls[label].interval(confidence)[1] < 0.75 * self.usual(label)
        ][:_MOST_WEAK]

    @property
    def ranked(self) -> tuple[int, ...]:
        """The weak classes, and then common ones to compare them with."""
        others = [label for label in self._counted[0].tolist() if label not in self.weak]
        return *self.weak, *sorted(others, key=lambda label: -self.recalls[label].rows)[:_MOST_COMPARED]

    @cached_property
    def _counted(self) -> tuple[np.ndarray, np.ndarray]:
        found = {label: each.value for label, each in self.recalls.items() if each.rows >= _FEWEST_ROWS}
        return np.array(list(found), int), np.array(list(found.values()))
