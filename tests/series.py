"""Losses with a known mean and a known dependence. The coverage benchmark draws from these too."""

import numpy as np
from scipy import signal

from ontogeny._stats.structure import Structure


def autoregressive(rng, rows, phi):
    """Log-normal losses with mean 1."""
    noise = rng.normal(size=rows)
    noise[0] /= np.sqrt(1 - phi**2)
    latent = signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise)
    return np.exp(0.5 * latent - 0.125), Structure(times=np.arange(rows)), 1.0


def long_memory(rng, rows, hurst=0.8):
    """Fractional Gaussian noise, by circulant embedding."""
    lags = np.arange(rows + 1.0)
    covariance = ((lags + 1) ** (2 * hurst) - 2 * lags ** (2 * hurst) + np.abs(lags - 1) ** (2 * hurst)) / 2
    spectrum = np.fft.rfft(np.r_[covariance, covariance[-2:0:-1]]).real
    latent = np.fft.irfft(np.sqrt(spectrum) * np.fft.rfft(rng.normal(size=2 * rows)))[:rows]
    return np.exp(0.5 * latent - 0.125), Structure(times=np.arange(rows)), 1.0


def sticky(rng, rows, rate=0.1, stay=0.99):
    """A 0/1 loss that is drawn afresh only now and then."""
    spells = np.cumsum(rng.random(rows) > stay)
    return (rng.random(spells[-1] + 1) < rate)[spells].astype(float), Structure(times=np.arange(rows)), rate


def grouped(rng, groups, size=50, *, binary=False):
    """Groups of unequal size, each with a level of its own."""
    members = np.repeat(np.arange(groups), 1 + rng.poisson(size * rng.lognormal(-0.125, 0.5, groups)))
    if binary:
        return (
            (rng.random(len(members)) < rng.beta(2, 8, groups)[members]).astype(float),
            Structure(members),
            0.2,
        )
    latent = 0.4 * rng.normal(size=groups)[members] + 0.3 * rng.normal(size=len(members))
    return np.exp(latent - 0.125), Structure(members), 1.0


HEAVY_TAILS = {
    "Log-normal (σ = 1.5)": (lambda rng, rows: rng.lognormal(0, 1.5, rows), np.exp(1.5**2 / 2)),
    "Pareto (α = 2.5)": (lambda rng, rows: 1 + rng.pareto(2.5, rows), 2.5 / 1.5),
    "Squared Student's t (3)": (lambda rng, rows: rng.standard_t(3, rows) ** 2, 3.0),
}
"""A function that draws so many independent losses, and their mean. The last has no finite variance."""
