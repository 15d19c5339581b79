"""The share of an order that a predictor holds, from crossed twin generators.

For twin i, order k and the lower order k′, the contrast of a predictor m is

    Nⁱ(m) = mean over real contexts of Σ_v (pⁱ_k(v) − pⁱ_k′(v)) · log m(v)

Each twin's contrast is anchored on the *other* twin's generators, so that no generator is scored
on its own noise. The share is 0 at the generator of order k′ and 1 at the generator of order k.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

Twins = tuple[int, int]
"""The positions of an order's two generators. They are the same for an order that is counted, not fitted."""


@dataclass(frozen=True)
class Contrast:
    upper: Twins
    lower: Twins

    def of(self, scores: Float[np.ndarray, "*batch generators"]) -> Float[np.ndarray, "*batch twins"]:
        """Nᵃ and Nᵇ of predictors whose expected log-probabilities under each generator are `scores`."""
        return scores[..., list(self.upper)] - scores[..., list(self.lower)]

    def anchors(
        self, cross: Float[np.ndarray, "*batch predictors generators"], *, crossed: bool = True
    ) -> tuple[Float[np.ndarray, "*batch twins"], Float[np.ndarray, "*batch twins"]]:
        """Each twin's contrast at the lower and at the upper generator."""
        contrasts, own = self.of(cross), [0, 1]
        twin = -1 if crossed else 1
        return contrasts[..., list(self.lower[::twin]), own], contrasts[..., list(self.upper[::twin]), own]

    def reliability(self, cross: Float[np.ndarray, "predictors generators"]) -> float:
        """The part of the difference between the two orders on which the twins agree."""
        low, high = self.anchors(cross)
        own_low, own_high = self.anchors(cross, crossed=False)
        own = float((own_high - own_low).mean())
        return float((high - low).mean()) / own if own > 0 else 0.0

    def shares_by_twin(
        self,
        scores: Float[np.ndarray, "*batch checkpoints generators"],
        cross: Float[np.ndarray, "*batch predictors generators"],
    ) -> Float[np.ndarray, "*batch checkpoints twins"]:
        """The share as each twin sees it. Their mean is the share."""
        low, high = self.anchors(cross)
        span = (high - low).mean(axis=-1)
        return (self.of(scores) - low[..., None, :]) / span[..., None, None]
