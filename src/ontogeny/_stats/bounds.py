"""Upper bounds on a risk, for losses from 0 to 1. Each holds with probability 1 − δ."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import optimize, special

from ontogeny._stats.intervals import clopper_pearson

DELTA = 0.05
_MOST_ROWS = 1 << 50


def kl(p: float, q: float) -> float:
    """The divergence of a coin with bias q from one with bias p."""
    return float(special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q))


def kl_inverse(p: float, budget: float) -> float:
    """The largest q with kl(p, q) ≤ budget."""
    top = 1 - 1e-12
    if p >= top or kl(p, top) <= budget:
        return 1.0
    return p if budget <= 0 else float(optimize.brentq(lambda q: kl(p, q) - budget, p, top, xtol=1e-13))


def held_out(mean: float, rows: int, *, binary: bool, compared: int = 1, delta: float = DELTA) -> float:
    """For independent rows, and for the best of `compared` models."""
    if binary:
        return clopper_pearson(round(mean * rows), rows, 1 - 2 * delta / compared)[1]
    return kl_inverse(mean, np.log(compared / delta) / rows)


def blocking(mean: float, kept: int, beta: float, delta: float = DELTA) -> float:
    """Yu (1994). `mean` is that of `kept` rows, spaced by a lag at which the mixing rate is `beta`."""
    left = delta - (kept - 1) * beta
    return kl_inverse(mean, -np.log(left) / kept) if left > 0 else 1.0


def best_lag(rows: int, mixing_time: float, delta: float = DELTA) -> int:
    """The lag with the tightest blocking bound for β(a) = exp(−a / mixing_time). No loss is looked at."""
    lags = np.unique(np.geomspace(1, rows, 2000).astype(np.int64))
    kept = -(-rows // lags)
    left = delta - (kept - 1) * np.exp(-lags / mixing_time)
    return int(lags[np.where(left > 0, -np.log(left.clip(min=1e-300)) / kept, np.inf).argmin()])


def any_dependence(mean: float, rows: int, delta: float = DELTA) -> float:
    """On the time average of each row's risk given the rows before it."""
    rates = 2.0 ** np.arange(-8, 4)
    bounds = np.expm1(-rates * mean - np.log(len(rates) / delta) / rows) / np.expm1(-rates)
    return min(float(bounds.min()), 1.0)


def uniform_convergence(training_error: float, dimension: int, rows: int, delta: float = DELTA) -> float:
    """Vapnik and Chervonenkis. It is not capped at 1, to show by how much it is vacuous."""
    growth = -special.rel_entr(dimension, np.e * rows) if dimension < rows else rows
    return float(training_error + np.sqrt(2 * growth / rows) + np.sqrt(np.log(1 / delta) / (2 * rows)))


def pac_bayes(training_error: float, divergence: float, rows: int, delta: float = DELTA) -> float:
    """For a randomised predictor whose law is `divergence` nats from a prior that saw no data."""
    return kl_inverse(training_error, (divergence + np.log(2 * np.sqrt(rows) / delta)) / rows)


def gibbs(
    betas: Float[np.ndarray, " levels"],
    losses: Float[np.ndarray, " levels"],
    errors: Float[np.ndarray, " levels"],
    rows: int,
    ratio: float = 1.0,
    delta: float = DELTA,
) -> Float[np.ndarray, " levels"]:
    """Maurer, Mirzaei and Pontil (2025), at each inverse temperature from 0 up. The theorem has `ratio` 1."""
    gammas = np.concatenate([[0], np.cumsum(np.diff(betas) * losses[:-1])]) - betas * losses
    pairs = zip(errors, gammas, strict=True)
    return np.array([pac_bayes(error, ratio * max(gamma, 0), rows, delta) for error, gamma in pairs])


def gibbs_ratio(
    betas: np.ndarray,
    losses: np.ndarray,
    errors: np.ndarray,
    rows: int,
    delta: float = DELTA,
    chance: float = 0.5,
) -> float | None:
    """The smallest ratio that keeps the bound at chance or above on random labels, if there is one."""

    def slack(ratio: float) -> float:
        return float(gibbs(betas, losses, errors, rows, ratio, delta)[1:].min()) - chance

    if slack(0) >= 0:
        return 0.0
    return float(optimize.brentq(slack, 0, 100)) if slack(100) > 0 else None


def rows_for(bound: Callable[[int], float], target: float) -> int | None:
    """The fewest rows at which a falling bound reaches the target."""
    low, high = 1, _MOST_ROWS
    if bound(high) > target:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if bound(middle) <= target else (middle, high)
    return high


def failing_skills(failure_rate: float, per_item: float, threshold: float) -> float:
    """Arora and Goyal (2023): the largest share of skills that can fail more often than `threshold`."""
    if failure_rate == 0:
        return 0.0
    if threshold <= failure_rate:
        return 1.0
    factor, entropy = threshold / failure_rate, float(special.entr([failure_rate, 1 - failure_rate]).sum())

    def slack(share: float) -> float:
        return per_item * failure_rate * kl(min(factor * share, 1), share) - entropy

    # Where the theorem says nothing, Markov's inequality still gives 1 / factor.
    return float(optimize.brentq(slack, 1e-12, 1 / factor)) if slack(1 / factor) > 0 else 1 / factor
