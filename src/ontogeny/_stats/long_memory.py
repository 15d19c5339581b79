"""Whether a series' spectrum keeps rising towards its slowest movements, and what that does to its mean."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float
from scipy import special

MOST_COSINES = 1024

_FEWEST_COSINES = 100
_BANDS = 32
_EXPONENTS = np.linspace(0.15, 0.45, 7)
"""The spectrum falls like frequency^(−2d). The Hurst exponent is d + 1/2."""
_WITH_SHORT_MEMORY = 0.02
"""The prior share of long memory that has a short one on top. More would widen plain AR(1) series too."""


def long_memory(squares: Float[np.ndarray, " cosines"], points: int, slowest: int) -> tuple[float, float]:
    """The log odds of long against short memory, by Whittle's likelihood of the squared cosines 1, 2, ...

    And, if it is long, by what factor the mean's variance passes that of the `slowest` first cosines.
    """
    if len(squares) < _FEWEST_COSINES or not squares.sum() > 0:
        return -np.inf, 1.0
    edges, inverses, log_priors = _spectra(points, len(squares))
    # Each spectrum's scale is integrated out.
    fits = log_priors - len(squares) / 2 * np.log(inverses @ np.add.reduceat(squares / squares.sum(), edges))
    evidence = np.logaddexp.reduce(fits, axis=1)
    # For fractional Gaussian noise, the mean's variance over that of cosine j is (πj)^2d / Γ(2d + 2) cos πd.
    factors = ((np.pi * np.arange(1, slowest + 1)) ** (2 * _EXPONENTS[:, None])).mean(axis=1)
    factors /= special.gamma(2 * _EXPONENTS + 2) * np.cos(np.pi * _EXPONENTS)
    odds = np.logaddexp.reduce(evidence[1:]) - np.log(len(_EXPONENTS)) - evidence[0]
    return float(odds), float(np.exp(special.softmax(evidence[1:]) @ np.log(factors)))


@lru_cache(maxsize=16)
def _spectra(
    points: int, cosines: int
) -> tuple[
    np.ndarray, Float[np.ndarray, "1+exponents spectra bands"], Float[np.ndarray, "1+exponents spectra"]
]:
    """Where each band starts, one over each spectrum in it, and the log priors less the log determinants."""
    edges = np.unique(np.geomspace(1, cosines + 1, _BANDS).round().astype(int)) - 1
    middles = (edges[:-1] + 1 + edges[1:]) / 2
    frequencies = np.sin(np.pi * middles / (2 * points)) * 2 * points / np.pi
    # Short memory is flat up to a knee, and then falls like an AR(1) or an AR(2) to a floor of white noise.
    short = np.array(
        [
            floor + (1 - floor) / (1 + (frequencies / knee) ** 2) ** order
            for knee in np.geomspace(12, 2 * cosines, 20)
            for floor in (0, *np.geomspace(0.003, 0.7, 9))
            for order in (1, 2)
        ]
    )
    noise = np.array([0, 0.5, 1, 2, 4])[:, None]
    powers = (middles / cosines) ** (-2 * np.r_[0, _EXPONENTS][:, None, None])
    spectra = np.concatenate([powers + noise, powers * short], axis=1)
    mixed = np.r_[0.5, np.full(len(_EXPONENTS), _WITH_SHORT_MEMORY)][:, None]
    priors = np.hstack(
        [np.tile((1 - mixed) / len(noise), len(noise)), np.tile(mixed / len(short), len(short))]
    )
    return edges[:-1], 1 / spectra, np.log(priors) - np.log(spectra) @ np.diff(edges) / 2
