"""The scale on a predictor's logits that minimises its loss."""

import numpy as np
from jaxtyping import Float, Int
from scipy import optimize, special
from scipy.interpolate import PchipInterpolator


def best_scale(scales: Float[np.ndarray, " grid"], slopes: Float[np.ndarray, " grid"]) -> float:
    """Where the slope of the loss passes zero, held within the grid. The loss is convex in the scale."""
    if slopes[-1] <= 0:
        return float(scales[-1])
    if slopes[0] >= 0:
        return float(scales[0])
    return float(PchipInterpolator(scales, slopes).roots(extrapolate=False)[0])


def fitted_scale(
    logits: Float[np.ndarray, "rows classes"],
    labels: Int[np.ndarray, " rows"],
    lowest: float = 0.01,
    offsets: np.ndarray | float = 0,
) -> float:
    """From `lowest` to 4: without an error, the loss would fall for ever. `offsets` are not scaled."""
    relative = logits - logits[np.arange(len(labels)), labels, None]

    def slope(log_scale: float) -> float:
        return float((special.softmax(np.exp(log_scale) * relative + offsets, axis=1) * relative).sum())

    low, high = np.log([lowest, 4])
    if not relative.any():
        return 1.0
    if slope(low) >= 0:
        return float(np.exp(low))
    return float(np.exp(high if slope(high) <= 0 else optimize.brentq(slope, low, high, xtol=1e-4)))
