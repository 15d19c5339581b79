"""What a time series says of the variance of its own mean."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int
from scipy import fft, special

from ontogeny._stats.long_memory import MOST_COSINES, long_memory

_MOST_POINTS = 1 << 17
_MOST_REMEMBERED = 1024
_LOW, _NEXT = 8, 56
_BINS = 8
# A wider interval costs less than a false alarm, so it takes far less evidence.
_ODDS_TO_WIDEN, _ODDS_TO_DOUBT = 0.5, 150


def pooled_in_time(
    residuals: Float[np.ndarray, " rows"], times: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " points"]:
    """The sum at each time. Neighbours in a very long series are summed too, which keeps the cost linear."""
    stretch = -(-(int(times.max()) + 1) // _MOST_POINTS)
    return np.bincount(times // stretch, residuals)


def autocorrelation_time(series: Float[np.ndarray, " points"]) -> float:
    """Geyer's initial monotone estimate, at least 1, for a series of mean zero."""
    size = fft.next_fast_len(2 * len(series), real=True)
    covariance = fft.irfft(np.abs(fft.rfft(series, size)) ** 2, size)[: len(series) // 2 * 2]
    if not len(covariance) or covariance[0] <= 0:
        return 1.0
    pairs = np.minimum.accumulate(covariance.reshape(-1, 2).sum(axis=1))
    return max(1.0, float(2 * pairs[pairs > 0].sum() / covariance[0] - 1))


@dataclass(frozen=True)
class LongRun:
    variance: float
    """Of the series' sum."""
    degrees: int
    time: float
    drifts: bool
    """Whether the slowest movements are stronger than the autocorrelation time explains."""
    widened: bool
    """Whether `variance` allows for long memory."""
    remembers: bool
    """Whether long memory is beyond doubt."""


def long_run(series: Float[np.ndarray, " points"]) -> LongRun:
    """From the few slowest cosines, each corrected for the slope of an AR(1) spectrum."""
    return (
        _long_run(series) if len(series) > _MOST_REMEMBERED else _remembered(series.astype(float).tobytes())
    )


@lru_cache(maxsize=2048)
def _remembered(series: bytes) -> LongRun:
    """A monitor asks about every earlier step again at each new one."""
    return _long_run(np.frombuffer(series))


def _long_run(series: Float[np.ndarray, " points"]) -> LongRun:
    n, time = len(series), autocorrelation_time(series)
    phi = (time - 1) / (time + 1)
    squares = fft.dct(series, norm="ortho")[1 : 1 + MOST_COSINES] ** 2
    angles = np.pi * np.arange(1, len(squares) + 1) / n
    power = (squares * (1 + phi**2 - 2 * phi * np.cos(angles)) / (1 - phi) ** 2)[: _LOW + _NEXT]
    degrees = min(int(np.clip(n // (10 * time), 4, _LOW)), len(power))
    drifts = len(power) > 2 * _LOW and (
        power[:_LOW].mean() > special.fdtri(_LOW, len(power) - _LOW, 0.99) * power[_LOW:].mean()
    )
    odds, factor = long_memory(squares, n, degrees)
    widened, remembers = (bool(odds > np.log(least)) for least in (_ODDS_TO_WIDEN, _ODDS_TO_DOUBT))
    variance = n * float(power[:degrees].mean()) * (factor if widened else 1)
    return LongRun(variance, degrees, time, bool(drifts), widened, remembers)


def mixing_coefficients(values: Float[np.ndarray, " rows"], lags: list[int]) -> list[float]:
    """β at each lag, as far as eight quantile bins show it: the joint law's distance from independence."""
    edges = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS))
    # A value on an edge has a bin of its own, so that 0/1 losses are told apart.
    bins = np.searchsorted(edges, values, side="left") + np.searchsorted(edges, values, side="right")
    size, coefficients = 2 * _BINS, []
    for lag in lags:
        joint = np.bincount(bins[:-lag] * size + bins[lag:], minlength=size**2).reshape(size, size)
        joint = joint / joint.sum()
        coefficients.append(float(np.abs(joint - np.outer(joint.sum(1), joint.sum(0))).sum() / 2))
    return coefficients
