"""Each model's score on some rows, and the paired difference of two."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ontogeny._stats.held_out import is_blind
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import AUC, AVERAGE_PRECISION, F1, R2, RMSE, Metric, RowScores, gaps, part
from ontogeny._stats.structure import Structure, all_equal, looks_dependent


@dataclass(frozen=True)
class Predictions:
    metric: Metric
    models: dict[str, RowScores]
    labels: np.ndarray | None
    """The truth, by which the rows may be sorted."""
    structure: Structure
    weighs_groups: bool = False
    sorted_by: list[np.ndarray] = field(default_factory=list)
    """What else the rows may be sorted by."""

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return replace(
            self,
            models={name: part(scores, rows) for name, scores in self.models.items()},
            labels=None if self.labels is None else self.labels[rows],
            structure=self.structure[rows],
            sorted_by=[each[rows] for each in self.sorted_by],
        )

    @property
    def first(self) -> str:
        return next(iter(self.models))

    @cached_property
    def weights(self) -> np.ndarray | None:
        if not self.weighs_groups or self.structure.groups is None:
            return None
        weights = 1 / np.bincount(self.structure.groups)[self.structure.groups]
        return weights / weights.mean()

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        return {name: self.metric.values(self._scores(name)) for name in self.models}

    @cached_property
    def means(self) -> dict[str, Mean]:
        if self.weights is None or self.metric.by_class or self.metric in (RMSE, R2):
            structure = replace(self.structure, weights=self.weights)
            return {name: self.metric.mean(self._scores(name), structure) for name in self.models}
        means = {name: self._of_groups(values, self._plain) for name, values in self.values.items()}
        return {name: self._widened(mean, self.values[name]) for name, mean in means.items()}

    @property
    def is_blind(self) -> bool:
        return is_blind(self.means[self.first], self.structure)

    @property
    def why_undefined(self) -> str | None:
        scores = self.models[self.first]
        if self.metric in (AUC, AVERAGE_PRECISION) and not np.ptp(scores["target"]):
            return "All its rows are of one class."
        if self.metric is F1 and not scores["positive"].any():
            return "None of its rows is positive."
        return "Its targets are all equal." if self.metric is R2 and all_equal(scores["truth"]) else None

    def looks_dependent(self, values: np.ndarray) -> bool:
        return self.structure.kind == "independent" and all(
            looks_dependent(values, labels) for labels in (self.labels, *self.sorted_by)
        )

    def gaps(self, first: str, second: str) -> np.ndarray:
        return gaps(self.values[first], self.values[second])

    def difference(self, first: str, second: str) -> Mean:
        """The first minus the second. A model that gives the very same scores or losses is the same model."""
        gap, (one, other) = self.gaps(first, second), (self.models[name] for name in (first, second))
        mean = Mean.of(gap, self.structure) if self.weights is None else self._of_groups(gap, Mean.of)
        mean = replace(mean, doubts=tuple(doubt for doubt in mean.doubts if doubt != "constant"))
        for name in {"margin", "probabilities"} & set(one) & set(other):
            if np.array_equal(one[name], other[name]):
                return mean
        return self._widened(mean, gap)

    def behind(self, first: str, second: str) -> Mean:
        """By how much the first is worse."""
        return self.difference(*((second, first) if self.metric.higher_is_better else (first, second)))

    def _widened(self, mean: Mean, values: np.ndarray) -> Mean:
        structure = replace(self.structure, weights=self.weights)
        return self.metric.widened(mean, values, self.models[self.first], structure)

    def _scores(self, name: str) -> RowScores:
        return (
            self.models[name]
            if self.weights is None
            else {**self.models[name], "sample_weight": self.weights}
        )

    def _plain(self, values: np.ndarray, structure: Structure) -> Mean:
        return (
            Mean.of(values, structure, "share") if self.metric.is_share else Mean.of_losses(values, structure)
        )

    def _of_groups(self, values: np.ndarray, of: Callable[[np.ndarray, Structure], Mean]) -> Mean:
        groups = self.structure.groups
        assert groups is not None
        means = np.bincount(groups, values) / np.bincount(groups)
        mean = of(means, Structure(np.arange(len(means))))
        doubts = tuple(doubt for doubt in mean.doubts if doubt != "few_rows")
        effective: float = len(means)
        if mean.standard_error and mean.shape != "binary":
            effective = values.var() / mean.standard_error**2
        return replace(mean, rows=len(values), effective_rows=min(effective, len(values)), doubts=doubts)
