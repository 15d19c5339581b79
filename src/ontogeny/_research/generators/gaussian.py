"""Clones of labelled data that keep each class's mean (order 1), or its mean and covariance (order 2)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, special

from ontogeny._stats.temperature import fitted_scale

Points = Float[np.ndarray, "rows axes"]
Labels = Int[np.ndarray, " rows"]

MOST_AXES = 256
_SOFTENING = 0.01
_POOLINGS = (0.05, 0.5, 0.95)
_SHRINKAGES = (0.02, 0.2, 0.6)


def softened(logits: Float[np.ndarray, "rows classes"]) -> Float[np.ndarray, "rows classes"]:
    """With a little of the uniform law. A Gaussian's log-odds have tails that would drown all else."""
    return (1 - _SOFTENING) * special.softmax(logits, axis=1) + _SOFTENING / logits.shape[1]


@dataclass(frozen=True)
class Space:
    """The data's main axes. Outside them, all classes get the same white noise."""

    centre: Float[np.ndarray, " width"]
    scales: Float[np.ndarray, " width"]
    axes: Float[np.ndarray, "width axes"]
    residual: float

    @classmethod
    def of(cls, flat: Float[np.ndarray, "rows width"], seed: int, *, by_column: bool) -> "Space":
        """A table's columns are in units of their own, so each is scaled."""
        from sklearn.utils.extmath import randomized_svd

        centre, width = flat.mean(axis=0), flat.shape[1]
        scales = flat.std(axis=0) if by_column else np.ones(width, np.float32)
        centred = (flat - centre) / np.where(scales > 0, scales, 1)
        count = min(MOST_AXES, *flat.shape)
        _, values, axes = randomized_svd(centred, count, n_iter=3, random_state=seed % 2**32)
        outside = max(float(np.square(centred).sum(dtype=np.float64) - np.square(values).sum()), 0)
        residual = (outside / len(flat) / (width - count)) ** 0.5 if width > count else 0.0
        return cls(centre, scales, axes.T, residual)

    def project(self, flat: Float[np.ndarray, "rows width"]) -> Points:
        centred = (flat - self.centre) / np.where(self.scales > 0, self.scales, 1)
        return (centred @ self.axes).astype(np.float64)

    def restore(
        self, points: Points, rng: np.random.Generator, noise: float
    ) -> Float[np.ndarray, "rows width"]:
        """`noise` is the deviation outside the axes."""
        white = noise * rng.standard_normal((len(points), len(self.centre)), dtype=np.float32)
        centred = white + (points - white @ self.axes) @ self.axes.T
        return (self.centre + self.scales * centred).astype(np.float32)


@dataclass(frozen=True)
class Gaussians:
    """One for each class. Order 1 has no covariances: all classes share one round variance."""

    priors: Float[np.ndarray, " classes"]
    means: Float[np.ndarray, "classes axes"]
    variance: float
    covariances: Float[np.ndarray, "classes axes axes"] | None = None
    scale: float = 1.0

    def probabilities(self, points: Points) -> Float[np.ndarray, "rows classes"]:
        return softened(self.scale * self._log_densities(points) + np.log(self.priors))

    def calibrated(self, points: Points, labels: Labels) -> tuple[float, "Gaussians"]:
        """The loss on these rows, and the classifier with the temperature that suits them."""
        densities, offsets = self._log_densities(points), np.log(self.priors)
        scale = fitted_scale(densities, labels, lowest=1e-4, offsets=offsets)
        hits = softened(scale * densities + offsets)[np.arange(len(labels)), labels]
        return float(-np.log(hits).mean()), replace(self, scale=scale)

    def _log_densities(self, points: Points) -> Float[np.ndarray, "rows classes"]:
        if self.covariances is None:
            return (points @ self.means.T - (self.means**2).sum(axis=1) / 2) / self.variance
        columns = []
        for mean, root in zip(self.means, self._roots, strict=True):
            white = linalg.solve_triangular(root, (points - mean).T, lower=True, check_finite=False)
            columns.append(-(white**2).sum(axis=0) / 2 - np.log(np.diag(root)).sum())
        return np.column_stack(columns)

    @cached_property
    def _roots(self) -> np.ndarray:
        assert self.covariances is not None
        return np.linalg.cholesky(self.covariances)


def moments(points: Points, labels: Labels, classes: int) -> Gaussians:
    """A class without rows gets the moments of all rows, and almost no prior."""
    counts = np.bincount(labels, minlength=classes)
    members = [points[labels == label] if counts[label] else points for label in range(classes)]
    means = np.stack([each.mean(axis=0) for each in members])
    pairs = zip(members, means, strict=True)
    covariances = np.stack([(x - mean).T @ (x - mean) / max(len(x) - 1, 1) for x, mean in pairs])
    priors = (counts + 0.01) / (counts + 0.01).sum()
    variance = float(np.einsum("c,cii->", priors, covariances)) / points.shape[1]
    return Gaussians(priors, means, max(variance, 1e-9 * float(points.var()), 1e-30), covariances)


def classifiers(own: Gaussians, points: Points, labels: Labels) -> tuple[Gaussians, Gaussians]:
    """Of orders 1 and 2. Other rows than those behind `own` choose the shrinkage and the temperature."""
    assert own.covariances is not None
    pooled = np.einsum("c,cij->ij", own.priors, own.covariances)
    round_ = own.variance * np.eye(points.shape[1])
    candidates = (
        replace(own, covariances=(1 - shrinkage) * covariances + shrinkage * round_)
        for covariances in ((1 - pooling) * own.covariances + pooling * pooled for pooling in _POOLINGS)
        for shrinkage in _SHRINKAGES
    )
    best = min((each.calibrated(points, labels) for each in candidates), key=lambda pair: pair[0])[1]
    return replace(own, covariances=None).calibrated(points, labels)[1], best


def sample(
    own: Gaussians, space: Space, order: int, labels: Labels, rng: np.random.Generator
) -> Float[np.ndarray, "rows width"]:
    """Order 1 spreads the variance within classes evenly over all directions."""
    (width, count), white = space.axes.shape, rng.standard_normal((len(labels), own.means.shape[1]))
    if order == 1:
        deviation = ((own.variance * count + space.residual**2 * (width - count)) / width) ** 0.5
        return space.restore(own.means[labels] + deviation * white, rng, deviation)
    assert own.covariances is not None
    for label in np.unique(labels):
        variances, axes = np.linalg.eigh(own.covariances[label])
        white[labels == label] = (white[labels == label] * np.sqrt(variances.clip(min=0))) @ axes.T
    return space.restore(own.means[labels] + white, rng, space.residual)
