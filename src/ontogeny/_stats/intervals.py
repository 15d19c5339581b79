"""Intervals for means over rows that may be ordered or grouped."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from ontogeny._schema.base import CONFIDENCE, Estimate, Interval
from ontogeny._stats.series import long_run, pooled_in_time
from ontogeny._stats.structure import Structure, all_equal, linearised

Shape = Literal["signed", "positive", "binary", "share", "below_one"]
Doubt = Literal[
    "few_rows",
    "few_groups",
    "short_series",
    "drift",
    "long_memory",
    "few_errors",
    "outliers",
    "skewed",
    "constant",
    "rare_class",
]

INDEPENDENT = Structure()
FEWEST_ROWS = 20
FEWEST_GROUPS = 8
FEWEST_EFFECTIVE_ROWS = 50
FEWEST_EVENTS = 5


@dataclass(frozen=True)
class Mean:
    value: float
    standard_error: float
    degrees: float
    rows: int
    effective_rows: float
    """As many independent rows would say as much."""
    shape: Shape = "signed"
    doubts: tuple[Doubt, ...] = ()
    """Why the interval may cover less often than it says."""

    @classmethod
    def plain(cls, value: float, standard_error: float, rows: int) -> "Mean":
        return cls(value, standard_error, max(rows - 1, 1), rows, rows)

    @classmethod
    def of(
        cls, values: Float[np.ndarray, " rows"], structure: Structure = INDEPENDENT, shape: Shape = "signed"
    ) -> "Mean":
        """With both groups and times, the wider of the two intervals."""
        values = np.asarray(values, dtype=np.float64)
        if structure.weights is not None:
            values = linearised(values * structure.weights, structure.weights)
            shape = "share" if shape == "binary" else shape
        residuals = np.zeros(len(values)) if all_equal(values) else values - values.mean()
        start = _independent(float(values.mean()), residuals, shape)
        readings = []
        if structure.groups is not None and structure.groups.max() > 0:
            readings.append(_grouped(start, residuals, structure.groups))
        if structure.times is not None and structure.times.max() > 0:
            readings.append(_ordered(start, residuals, structure.times))
        mean = max(readings, key=cls.half_width, default=start)
        doubts = [doubt for reading in (start, *readings) for doubt in reading.doubts]
        if not readings and structure.kind != "independent":
            doubts.append("few_groups")
        events = min(mean.value, 1 - mean.value) * mean.effective_rows
        if shape == "binary" and readings and events < FEWEST_EVENTS:
            doubts.append("few_errors")
        return replace(mean, doubts=tuple(doubts))

    @classmethod
    def of_losses(cls, losses: Float[np.ndarray, " rows"], structure: Structure = INDEPENDENT) -> "Mean":
        """The interval keeps to the range that the losses show."""
        binary = ((losses == 0) | (losses == 1)).all()
        return cls.of(losses, structure, "binary" if binary else "signed" if losses.min() < 0 else "positive")

    def minus(self, other: "Mean") -> "Mean":
        """For means whose errors are independent, with Satterthwaite's degrees of freedom."""
        parts = [(each.standard_error**2, each.degrees) for each in (self, other)]
        variance = sum(part for part, _ in parts)
        degrees = 1 / sum((part / variance) ** 2 / own for part, own in parts) if variance else self.degrees
        return replace(
            self,
            value=self.value - other.value,
            standard_error=variance**0.5,
            degrees=degrees,
            shape="signed",
        )

    def half_width(self, confidence: float = CONFIDENCE) -> float:
        return float(special.stdtrit(self.degrees, (1 + confidence) / 2)) * self.standard_error

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Student's; on a log scale for positive losses; Clopper and Pearson's for values from 0 to 1."""
        mean, half = self.value, self.half_width(confidence)
        if self.shape in ("binary", "share"):
            size = self._binomial_size(confidence)
            return clopper_pearson(mean * size, size, confidence)
        if self.shape == "positive" and mean > 0:
            return mean * float(np.exp(-half / mean)), mean * float(np.exp(half / mean))
        if self.shape == "below_one" and mean < 1:
            low, high = replace(self, value=1 - mean, shape="positive").interval(confidence)
            return 1 - high, 1 - low
        return mean - half, mean + half

    def estimate(self) -> Estimate:
        return Estimate(mean=self.value, interval=self.interval())

    def _binomial_size(self, confidence: float) -> float:
        """The count of coin flips whose mean is as uncertain."""
        if self.standard_error == 0 or not 0 < self.value < 1:
            return self.effective_rows
        if self.shape == "binary" and self.effective_rows == self.rows == self.degrees + 1:
            return self.rows
        size = (
            self.value
            * (1 - self.value)
            * (special.ndtri((1 + confidence) / 2) / self.half_width(confidence)) ** 2
        )
        return float(min(size, self.rows) if self.shape == "binary" else size)


def clopper_pearson(hits: float, size: float, confidence: float = CONFIDENCE) -> Interval:
    tail = (1 - confidence) / 2
    low = special.betaincinv(hits, size - hits + 1, tail) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, size - hits, 1 - tail) if hits < size else 1.0
    return float(low), float(high)


def _independent(value: float, residuals: np.ndarray, shape: Shape) -> Mean:
    rows, doubts = len(residuals), list[Doubt]()
    squares = float(residuals @ residuals)
    if shape != "binary":
        if rows < FEWEST_ROWS:
            doubts.append("few_rows")
        if squares == 0:
            doubts.append("constant")
        elif FEWEST_EVENTS * np.einsum("i,i,i", *[residuals / squares**0.5] * 3) ** 2 > 1:
            # rows / skewness² counts the extreme rows, as the number of errors does for a 0/1 loss.
            doubts.append("outliers")
    error = (squares / max(rows - 1, 1) / rows) ** 0.5
    return replace(Mean.plain(value, error, rows), shape=shape, doubts=tuple(doubts))


def _grouped(start: Mean, residuals: np.ndarray, groups: Int[np.ndarray, " rows"]) -> Mean:
    """The jackknife over groups, with fewer degrees of freedom where a few groups hold most rows."""
    shares = np.bincount(groups) / start.rows
    left_out = np.bincount(groups, residuals) / (1 - shares)
    error = float(np.sqrt((1 - 1 / len(shares)) * (left_out @ left_out))) / start.rows
    count = 1 / float(shares @ shares)
    effective = start.rows * (start.standard_error / error) ** 2 if start.standard_error * error else count
    return replace(
        start,
        standard_error=error,
        degrees=max(count - 1, 1),
        effective_rows=min(effective, start.rows),
        doubts=("few_groups",) if round(count) < FEWEST_GROUPS else (),
    )


def _ordered(start: Mean, residuals: np.ndarray, times: Int[np.ndarray, " rows"]) -> Mean:
    series = pooled_in_time(residuals, times)
    slow, squares = long_run(series), float(series @ series)
    effective = float(residuals @ residuals) / squares / slow.time if squares else 1.0
    doubts = list[Doubt]()
    short = len(series) / slow.time < FEWEST_EFFECTIVE_ROWS
    if short:
        doubts.append("short_series")
    if slow.drifts:
        doubts.append("drift")
    if slow.remembers:
        doubts.append("long_memory")
    if slow.widened and slow.variance:
        effective = min(effective, float(residuals @ residuals) / slow.variance)
    return replace(
        start,
        standard_error=slow.variance**0.5 / start.rows if start.standard_error else 0.0,
        # In a short series the autocorrelation time is itself unsure, which costs a degree of freedom.
        degrees=max(slow.degrees - short, 1),
        effective_rows=start.rows * min(effective, 1),
        doubts=tuple(doubts),
    )


def bootstrap_weights(
    units: Int[np.ndarray, " rows"], draws: int, rng: np.random.Generator
) -> Float[np.ndarray, "draws rows"]:
    """Each line is a resample of whole units: its product with per-row values is a resampled mean."""
    count = int(units.max()) + 1
    weights = rng.multinomial(count, np.full(count, 1 / count), size=draws)[:, units]
    return weights / weights.sum(axis=1, keepdims=True)


def percentile_interval(draws: Float[np.ndarray, " draws"]) -> Interval:
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)
