"""Diagnostics of features and weights."""

import numpy as np
from jaxtyping import Float, Int

Features = Float[np.ndarray, "rows features"]

CLUSTER_DEGREES = 15
CLUSTERED_MASS = 0.9
_MOST_NEURONS = 4096


def effective_rank(singular_values: Float[np.ndarray, " rank"]) -> float:
    """The exponential of the entropy of the normalised singular values (Roy and Vetterli 2007)."""
    shares = singular_values[singular_values > 0] / (singular_values.sum() or 1)
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def direction_clusters(neurons: Float[np.ndarray, "neurons inputs"]) -> int:
    """How many narrow cones, taken greedily, hold nine tenths of the squared norm."""
    mass = (neurons**2).sum(axis=1)
    kept = np.argsort(-mass)[: min(_MOST_NEURONS, int((mass > 0).sum()))]
    units, left = neurons[kept] / np.sqrt(mass[kept, None]), mass[kept] / (mass[kept].sum() or 1)
    close = units @ units.T >= np.cos(np.radians(CLUSTER_DEGREES))
    held, count = close @ left, 0
    while left.sum() > 1 - CLUSTERED_MASS + 1e-9:
        members = np.flatnonzero(close[held.argmax()] & (left > 0))
        held -= left[members] @ close[members]
        left[members], count = 0, count + 1
    return count


def neural_collapse(
    features: Features,
    labels: Int[np.ndarray, " rows"],
    head: Float[np.ndarray, "classes features"] | None,
    predicted: np.ndarray,
) -> Float[np.ndarray, " 4"]:
    """NC1 to NC4, over the classes that occur. Those that are undefined are NaN."""
    present, codes = np.unique(labels, return_inverse=True)
    count = len(present)
    means = np.stack([features[codes == code].mean(axis=0, dtype=np.float64) for code in range(count)])
    centred = means - means.mean(axis=0)
    norms = np.linalg.norm(centred, axis=1, keepdims=True)
    if count < 2 or norms.min() <= 1e-7 * np.abs(means).max():
        return np.full(4, np.nan)
    # tr(Σ_W Σ_B⁺) / C, with Σ_B = MᵀM / C.
    within = (((features - means[codes]) @ np.linalg.pinv(centred, rcond=1e-6)) ** 2).sum(axis=1).mean()
    cosines = (centred / norms) @ (centred / norms).T
    simplex = np.abs(cosines + 1 / (count - 1))[~np.eye(count, dtype=bool)].mean()
    duality = np.nan
    if head is not None and np.ptp(head[present], axis=0).any():
        rows = head[present] - head[present].mean(axis=0)
        duality = ((rows / np.linalg.norm(rows) - centred / np.linalg.norm(centred)) ** 2).sum()
    nearest = present[((means**2).sum(axis=1) / 2 - features @ means.T).argmin(axis=1)]
    return np.array([within, simplex, duality, (nearest != predicted).mean()])


def signal_to_noise(inputs: Features, positive: np.ndarray) -> float:
    """N·SNR², less what the noise in the two class means alone would give."""
    sides = [inputs[positive], inputs[~positive]]
    squares = sum(float(side.var(axis=0, dtype=np.float64).sum()) * len(side) for side in sides)
    spread = squares / (len(inputs) - 2)
    apart = float(((sides[0].mean(axis=0) - sides[1].mean(axis=0)) ** 2).sum())
    signal = max(apart - spread * (1 / len(sides[0]) + 1 / len(sides[1])), 0)
    return len(inputs) * signal / (4 * spread) if spread > 0 else 0.0
