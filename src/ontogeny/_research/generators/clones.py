"""All that the order question needs from the generators, as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from ontogeny._research.schema import Budget, CloneChecks


@dataclass(frozen=True)
class Effort:
    steps: int
    tokens: int
    late_gain: float
    """How far the validation loss still fell in the second half of the budget."""

    def budget(self, gain: float) -> Budget:
        """`gain` is what the generator won over a lower order."""
        settled = self.late_gain <= max(0.01, 0.1 * gain)
        return Budget(steps=self.steps, tokens=self.tokens, settled=settled, late_gain=self.late_gain)


@dataclass(frozen=True)
class Probe:
    """Σ weight · log m(token), over a row, estimates the mean of log m under a generator in its contexts."""

    tokens: Int[np.ndarray, "rows asked slots"]
    weights: Float[np.ndarray, "rows asked generators slots"]
    cross: Float[np.ndarray, "rows predictors generators"]
    """That sum, with each generator in turn as the predictor m."""


@dataclass(frozen=True)
class Cloned:
    """One order's samples and what is known about them."""

    order: int
    twins: tuple[int, int]
    """Where its generators stand along the probe's last axes."""
    rows: Int[np.ndarray, "rows length"] | None
    checks: CloneChecks | None
    """Both are None for a classifier's Gaussian clones."""
    real_losses: Float[np.ndarray, " held_out"]
    """The twins' mean loss on each real held-out row."""
    effort: Effort | None


@dataclass(frozen=True)
class Clones:
    clones: tuple[Cloned, ...]
    """From order 1 up."""
    uniform_losses: Float[np.ndarray, " held_out"]
    """Order 0 stands first in the probe. It is only ever a baseline, so it has no samples."""
    probe: Probe
    lower_reach: Callable[[int, int], Float[np.ndarray, "rows predictors"]] | None = None
    """For an order and a lower one: how far good predictors of the lower stand above its generators in
    their contrast, on each probed row. It takes a fit. None for generators that are not trained."""
