"""How rows hang together: not at all, in time, or in groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from ontogeny._schema.base import RowKind
from ontogeny._stats.series import autocorrelation_time, pooled_in_time

ROUNDING = 1e-12
"""Numbers that differ by a smaller part than this are taken as equal."""
_FEWEST_STRETCHES = 20
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Structure:
    groups: Int[np.ndarray, " rows"] | None = None
    times: Int[np.ndarray, " rows"] | None = None
    """Each row's place in time, from 0 up. Rows may share one."""
    weights: Float[np.ndarray, " rows"] | None = None
    """How many targets each row's value is the mean of, where rows differ in that."""

    @property
    def kind(self) -> RowKind:
        return "grouped" if self.groups is not None else "independent" if self.times is None else "ordered"

    def __getitem__(self, rows: np.ndarray | slice) -> "Structure":
        groups, times = (None if each is None else ranks(each[rows]) for each in (self.groups, self.times))
        return Structure(groups, times, None if self.weights is None else self.weights[rows])

    def mean(self, values: Float[np.ndarray, " rows"], rows: np.ndarray | slice = slice(None)) -> float:
        return float(np.average(values[rows], weights=None if self.weights is None else self.weights[rows]))

    def units(self, rows: int, values: Float[np.ndarray, " rows"] | None = None) -> Int[np.ndarray, " rows"]:
        """Sets of rows that are about independent of each other, to resample or to split by.

        Stretches of time are five autocorrelation times of `values` long, or a twentieth of the whole.
        """
        if self.groups is not None:
            return self.groups
        if self.times is None:
            return np.arange(rows)
        span, count = int(self.times.max()) + 1, _FEWEST_STRETCHES
        if values is not None:
            series = pooled_in_time(values - values.mean(), self.times)
            count = max(count, int(len(series) / (5 * autocorrelation_time(series))))
        return ranks(self.times * min(count, span) // span)

    def split(
        self, rows: int, shares: Sequence[float], rng: np.random.Generator, labels: np.ndarray | None = None
    ) -> Int[np.ndarray, " rows"]:
        """The part to which each row goes. Units stay whole; independent rows are stratified by label."""
        units = self.units(rows)
        strata = labels if labels is not None and self.kind == "independent" else np.zeros(units.max() + 1)
        place = np.empty(len(strata))
        for stratum in np.unique(strata):
            members = rng.permutation(np.flatnonzero(strata == stratum))
            # A lone member goes to the first part, which is the one that is fitted.
            place[members] = (np.arange(len(members)) + rng.random() * (len(members) > 1)) / len(members)
        return np.searchsorted(np.cumsum(shares)[:-1], place[units], side="right")


def linearised(sums: Float[np.ndarray, " rows"], counts: Float[np.ndarray, " rows"]) -> np.ndarray:
    """Values whose mean is Σ sums / Σ counts, and whose spread is each row's influence on that ratio."""
    ratio = sums.sum() / counts.sum()
    return ratio + (sums - ratio * counts) / counts.mean()


def ranks(values: np.ndarray) -> Int[np.ndarray, " rows"]:
    """0, 1, 2, ... in order of value, and equal for equal values."""
    if len(values) and (values[1:] >= values[:-1]).all():
        return np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])
    return np.unique(values, return_inverse=True)[1]


def all_equal(values: Float[np.ndarray, " rows"]) -> bool:
    """But for rounding."""
    return bool(values.max() - values.min() <= ROUNDING * abs(values[0]))


def all_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def looks_dependent(values: Float[np.ndarray, " rows"], labels: np.ndarray | None = None) -> bool:
    """Whether neighbouring rows resemble each other beyond chance, and by enough to matter.

    Rows that are sorted by label resemble their neighbours without depending on them, so each label's own
    mean is taken out first. Labels that come and go in runs are dependence.
    """
    if all_equal(values):
        return False
    residuals = values - values.mean()
    if labels is not None and _in_one_run_each(labels):
        runs = np.concatenate([[0], np.cumsum(labels[1:] != labels[:-1])])
        residuals = values - (np.bincount(runs, values) / np.bincount(runs))[runs]
    totals = np.cumsum(residuals)
    products = residuals[_NEIGHBOURS + 1 :] * (totals[_NEIGHBOURS:-1] - totals[: -_NEIGHBOURS - 1])
    covariance = products.sum()
    return bool(
        covariance > 3.3 * np.sqrt(products @ products)
        and covariance > 0.1 * (residuals @ residuals) > 1e-20 * (values @ values)
    )


def _in_one_run_each(labels: np.ndarray) -> bool:
    """Measurements are nearly all distinct, so they count only if they are sorted."""
    if labels.dtype.kind == "f" and not all_whole(labels):
        return bool((labels[1:] >= labels[:-1]).all() or (labels[1:] <= labels[:-1]).all())
    firsts = labels[np.concatenate([[True], labels[1:] != labels[:-1]])]
    return len(firsts) <= len(labels) / 2 and len(firsts) == len(np.unique(firsts))
