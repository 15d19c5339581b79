"""P(w) = mean loss + (λ/2)|w|², in the basis where it is easiest to solve."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from ontogeny._stats.heads.losses import Loss, Scores

Weights = Float[np.ndarray, "1+rank outputs"]
"""The intercept, which has no penalty, and then a row for each principal axis."""

_SMALLEST_VARIANCE = 1e-11


@dataclass(frozen=True)
class Basis:
    """Centres the features, scales them by one number to an RMS norm of 1, and turns them to their axes."""

    centre: Float[np.ndarray, " features"]
    scale: float
    axes: Float[np.ndarray, "features rank"]
    variances: Float[np.ndarray, " rank"]
    """Falling, with a sum of 1."""

    @classmethod
    def of(cls, features: Float[np.ndarray, "rows features"]) -> "Basis":
        centre = features.mean(axis=0, dtype=np.float64)
        centred, (rows, width) = features - centre, features.shape
        scale = float(np.sqrt(np.einsum("nd,nd->", centred, centred) / rows))
        if scale <= 1e-7 * np.linalg.norm(centre):
            return cls(centre, 1.0, np.zeros((width, 0)), np.zeros(0))
        centred /= scale * np.sqrt(rows)
        variances, vectors = np.linalg.eigh(centred.T @ centred if width <= rows else centred @ centred.T)
        kept = np.flatnonzero(variances > _SMALLEST_VARIANCE)[::-1]
        axes = vectors[:, kept] if width <= rows else centred.T @ vectors[:, kept] / np.sqrt(variances[kept])
        return cls(centre, scale, axes, variances[kept])

    def design(self, features: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows 1+rank"]:
        return np.hstack([np.ones((len(features), 1)), (features - self.centre) @ (self.axes / self.scale)])

    def in_features(self, weights: Weights) -> tuple[Float[np.ndarray, "features outputs"], np.ndarray]:
        """The same head as a matrix and an intercept on the features as they were given."""
        matrix = self.axes @ weights[1:] / self.scale
        return matrix, weights[0] - self.centre @ matrix


@dataclass(frozen=True)
class Point:
    weights: Weights
    scores: Scores
    predictions: Scores
    value: float
    gradient: Weights


@dataclass(frozen=True)
class Problem:
    design: Float[np.ndarray, "rows 1+rank"]
    variances: Float[np.ndarray, " rank"]
    loss: Loss
    penalty: float

    @cached_property
    def penalties(self) -> Float[np.ndarray, "1+rank 1"]:
        return np.r_[0, np.full(len(self.variances), self.penalty)][:, None]

    def start(self) -> Weights:
        return np.pad(self.loss.start()[None], ((0, len(self.variances)), (0, 0)))

    def at(self, weights: Weights, scores: Scores | None = None) -> Point:
        scores = self.design @ weights if scores is None else scores
        predictions = self.loss.predictions(scores)
        gradient = self.back(predictions - self.loss.targets) + self.penalties * weights
        return Point(weights, scores, predictions, self.value(weights, scores), gradient)

    def value(self, weights: Weights, scores: Scores) -> float:
        return float(self.loss.values(scores).mean() + (self.penalties * weights**2).sum() / 2)

    def back(self, by_score: Scores) -> Weights:
        return (by_score.T @ self.design).T / len(self.design)

    def diagonal(self, point: Point) -> Weights:
        """The Hessian's diagonal if all rows had the mean curvature. Every solver is preconditioned by it."""
        curvature = self.loss.curvatures(point.predictions).mean(axis=0) + 1e-12
        return np.r_[1, self.variances][:, None] * curvature + self.penalties

    def gap(self, point: Point) -> float:
        """|∇P|² / 2λ. It bounds how far P is above its minimum once the intercept is at its best."""
        return float((point.gradient[1:] ** 2).sum() / (2 * self.penalty))

    def settled(self, point: Point) -> Point:
        """With the best intercept for these weights. As a function of them alone, P is λ-strongly convex."""
        weights, scores, outputs = point.weights.copy(), point.scores, point.scores.shape[1]
        for _ in range(50):
            predictions = self.loss.predictions(scores)
            slope = (predictions - self.loss.targets).mean(axis=0)
            if np.abs(slope).max() < 1e-13 * self.loss.lipschitz:
                break
            hessian = np.diag(self.loss.curvatures(predictions).mean(axis=0))
            if self.loss.coupled:
                hessian -= (1 - np.eye(outputs)) * (predictions.T @ predictions) / len(scores)
            step = np.linalg.lstsq(hessian, slope, rcond=1e-12)[0]
            step /= max(1, np.abs(step).max() / self.loss.lipschitz)
            weights[0] -= step
            scores = scores - step
        return self.at(weights, scores)
