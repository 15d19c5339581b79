"""P(w) = mean loss + (λ/2)|w|², in the basis where it is easiest to solve."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._stats.heads.conjugate import Steps, conjugate_gradients
from ontogeny._stats.heads.losses import Loss, Scores

Weights = Float[np.ndarray, "1+rank outputs"]
"""The intercept, which has no penalty, and then a row for each principal axis."""

_SMALLEST_VARIANCE = 1e-11
_SCORES_AT_ONCE = 1 << 18
_FEWEST_ROWS_AT_ONCE = 256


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
        gradient = ((predictions - self.loss.targets).T @ self.design).T / len(self.design)
        value = self.loss.values(scores).mean() + (self.penalties * weights**2).sum() / 2
        return Point(weights, scores, predictions, float(value), gradient + self.penalties * weights)

    def with_penalty(self, penalty: float, point: Point) -> tuple["Problem", Point]:
        """The same weights under another penalty, without a pass over the rows."""
        problem = replace(self, penalty=penalty)
        pull = (problem.penalties - self.penalties) * point.weights
        value = point.value + float((pull * point.weights).sum()) / 2
        return problem, replace(point, value=value, gradient=point.gradient + pull)

    def diagonal(self, point: Point) -> Weights:
        """The Hessian's diagonal if all rows had the mean curvature. Every solver is preconditioned by it."""
        curvature = self.loss.curvatures(point.predictions).mean(axis=0) + 1e-12
        return np.r_[1, self.variances][:, None] * curvature + self.penalties

    def newton_steps(
        self,
        point: Point,
        slopes: Steps,
        tolerance: float,
        kept: Bool[np.ndarray, "rows systems"] | None = None,
    ) -> Steps:
        """H⁻¹·slopes, where each system's H is of the rows that it keeps.

        The steps are rough, so single precision serves. The rows go in blocks that stay in the cache.
        """
        design, predictions, penalties, diagonal = (
            each.astype(np.float32)
            for each in (self.design, point.predictions, self.penalties, self.diagonal(point))
        )
        size, scale = max(_FEWEST_ROWS_AT_ONCE, _SCORES_AT_ONCE // slopes[0].size), np.abs(slopes).max() or 1

        def times(steps: Steps) -> Steps:
            flat = steps.reshape(len(steps), -1)
            total = np.zeros_like(flat)
            for start in range(0, len(design), size):
                rows = slice(start, start + size)
                changes = (design[rows] @ flat).reshape(-1, *steps.shape[1:])
                self.loss.bend(predictions[rows], changes)
                if kept is not None:
                    changes[~kept[rows]] = 0
                total += design[rows].T @ changes.reshape(len(changes), -1)
            return total.reshape(steps.shape) / len(design) + penalties[..., None] * steps

        steps = conjugate_gradients(times, (slopes / scale).astype(np.float32), diagonal[:, None], tolerance)
        return scale * steps.astype(np.float64)

    def gap(self, point: Point) -> float:
        """|∇P|² / 2λ. It bounds how far P is above its minimum once the intercept is at its best."""
        return float((point.gradient[1:] ** 2).sum() / (2 * self.penalty))

    def settled(self, point: Point) -> Point:
        """With the best intercept for these weights. As a function of them alone, P is λ-strongly convex."""
        weights, scores, predictions = point.weights.copy(), point.scores.copy(), point.predictions
        wanted = self.loss.targets.mean(axis=0)
        for _ in range(50):
            slope = predictions.mean(axis=0) - wanted
            if np.abs(slope).max() < 1e-13 * self.loss.lipschitz:
                break
            step = self._intercept_step(predictions, slope)
            step /= max(1, np.abs(step).max() / self.loss.lipschitz)
            weights[0] -= step
            scores -= step
            predictions = self.loss.predictions(scores)
        return self.at(weights, scores)

    def _intercept_step(self, predictions: Scores, slope: np.ndarray) -> np.ndarray:
        diagonal = self.loss.curvatures(predictions).mean(axis=0) + 1e-12
        if not self.loss.coupled:
            return slope / diagonal
        means = predictions.mean(axis=0) + 1e-12

        def times(step: Steps) -> Steps:
            return means * step - (predictions @ step[0, 0]) @ predictions / len(predictions)

        # A shift of all scores changes nothing, so it is kept out of the step.
        step = conjugate_gradients(times, (slope - slope.mean())[None, None], diagonal, 1e-8)[0, 0]
        return step - step.mean()
