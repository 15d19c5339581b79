"""The three convex losses, as functions of a head's scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from jaxtyping import Float, Int
from scipy import special

Scores = Float[np.ndarray, "rows outputs"]
Changes = Float[np.ndarray, "rows systems outputs"]


@dataclass(frozen=True)
class Loss(ABC):
    targets: Scores
    coupled: ClassVar[bool] = False
    """Whether a row's Hessian has entries off its diagonal."""

    @abstractmethod
    def values(self, scores: Scores) -> Float[np.ndarray, " rows"]: ...

    @abstractmethod
    def predictions(self, scores: Scores) -> Scores:
        """The gradient of a row's loss is its prediction minus its target."""

    @abstractmethod
    def curvatures(self, predictions: Scores) -> Scores:
        """The diagonal of each row's Hessian."""

    @abstractmethod
    def errors(self, scores: Scores) -> Float[np.ndarray, " rows"]: ...

    @abstractmethod
    def start(self) -> Float[np.ndarray, " outputs"]:
        """The best intercept of a head without weights."""

    @property
    @abstractmethod
    def lipschitz(self) -> float: ...

    def bend(self, predictions: Scores, changes: Changes) -> None:
        """Multiply each row's changes by its Hessian, in place."""
        changes *= self.curvatures(predictions)[:, None]


class Squared(Loss):
    def values(self, scores: Scores) -> np.ndarray:
        return ((scores - self.targets) ** 2).sum(axis=1) / 2

    def predictions(self, scores: Scores) -> Scores:
        return scores

    def curvatures(self, predictions: Scores) -> Scores:
        return np.ones_like(predictions)

    def errors(self, scores: Scores) -> np.ndarray:
        return ((scores - self.targets) ** 2).mean(axis=1)

    def start(self) -> np.ndarray:
        return self.targets.mean(axis=0)

    @property
    def lipschitz(self) -> float:
        """The loss has none. The targets' spread bounds the mean residual of any useful head."""
        return float(np.sqrt(self.targets.var(axis=0).sum())) or 1.0


class Logistic(Loss):
    lipschitz = 1.0

    def values(self, scores: Scores) -> np.ndarray:
        return np.logaddexp(0, (1 - 2 * self.targets) * scores)[:, 0]

    def predictions(self, scores: Scores) -> Scores:
        return special.expit(scores)

    def curvatures(self, predictions: Scores) -> Scores:
        return predictions * (1 - predictions)

    def errors(self, scores: Scores) -> np.ndarray:
        return ((scores > 0) != self.targets)[:, 0].astype(float)

    def start(self) -> np.ndarray:
        return special.logit(self.targets.mean(axis=0))


class Softmax(Logistic):
    lipschitz = 2**0.5
    coupled = True

    @cached_property
    def labels(self) -> Int[np.ndarray, " rows"]:
        return self.targets.argmax(axis=1)

    def values(self, scores: Scores) -> np.ndarray:
        shifted = scores - scores.max(axis=1, keepdims=True)
        own = shifted[np.arange(len(scores)), self.labels]
        return np.log(np.exp(shifted, out=shifted).sum(axis=1)) - own

    def predictions(self, scores: Scores) -> Scores:
        shifted = scores - scores.max(axis=1, keepdims=True)
        odds = np.exp(shifted, out=shifted)
        return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)

    def bend(self, predictions: Scores, changes: Changes) -> None:
        changes -= changes @ predictions[..., None]
        changes *= predictions[:, None]

    def errors(self, scores: Scores) -> np.ndarray:
        return (scores.argmax(axis=1) != self.labels).astype(float)

    def start(self) -> np.ndarray:
        return np.log(self.targets.mean(axis=0))


def loss_for(targets: np.ndarray, classes: int | None) -> Loss:
    """`targets` are class numbers below `classes`, or measurements if that is None."""
    if classes is None:
        return Squared(targets.reshape(len(targets), -1).astype(float))
    if classes == 2:
        return Logistic(targets[:, None].astype(float))
    return Softmax((targets[:, None] == np.arange(classes)).astype(float))
