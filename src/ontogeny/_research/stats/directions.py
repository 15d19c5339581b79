"""Where the neurons of a two-layer ReLU network will point, from a small start (Tsoy and Konstantinov 2024).

While the output is near 0, a neuron of sign s climbs s·G on the unit sphere, with G(v) = Σ y·relu(v·x) / 2n.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import optimize

Points = Float[np.ndarray, "rows width"]

_RANDOM_STARTS, _DATA_STARTS = 128, 32
_ASCENT_STEPS = 400
_MERGE_DEGREES = 0.5
_POLISH_ROUNDS = 50


@dataclass(frozen=True)
class Direction:
    sign: int
    vector: Float[np.ndarray, " width"]
    rate: float
    """s·G there: how fast such a neuron grows."""
    basin: float
    """The share of this sign's starts that end there."""


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-300)


def degrees_between(first: Points, second: Points) -> Float[np.ndarray, "first second"]:
    return np.degrees(np.arccos((unit(first) @ unit(second).T).clip(-1, 1)))


def predict_directions(x: Points, y: Float[np.ndarray, " rows"], rng: np.random.Generator) -> list[Direction]:
    """The local maxima of +G and −G, fastest first. The labels are ±1."""
    found = []
    for sign in (1, -1):
        own, others = x[y == sign], x[y != sign]
        at_random = rng.normal(size=(_RANDOM_STARTS, x.shape[1]))
        starts = unit(np.vstack([at_random, own[rng.integers(len(own), size=_DATA_STARTS)]]))
        ends, counts = _merged(_ascended(starts, x, sign * y), np.ones(len(starts)))
        ends, counts = _merged(np.array([_polished(end, own, others) for end in ends]), counts)
        for vector, count in zip(ends, counts, strict=True):
            if (rate := float(sign * y @ np.maximum(x @ vector, 0)) / (2 * len(x))) > 1e-9 * np.abs(x).max():
                found.append(Direction(sign, vector, rate, count / len(starts)))
    return sorted(found, key=lambda direction: -direction.rate)


def _ascended(vectors: Points, x: Points, y: np.ndarray) -> Points:
    for size in np.geomspace(0.3, 1e-3, _ASCENT_STEPS):
        vectors = unit(vectors + size * unit(((vectors @ x.T > 0) * y) @ x))
    return vectors


def _merged(vectors: Points, counts: np.ndarray) -> tuple[Points, np.ndarray]:
    close = (degrees_between(vectors, vectors) < _MERGE_DEGREES) | np.eye(len(vectors), dtype=bool)
    firsts, which = np.unique(close.argmax(axis=1), return_inverse=True)
    return vectors[firsts], np.bincount(which, counts)


def _polished(vector: np.ndarray, own: Points, others: Points) -> np.ndarray:
    """Maxima often lie on a kink. With the own class's active points fixed, the dual is least squares."""
    active = None
    for _ in range(_POLISH_ROUNDS):
        if active is not None and (active == (own @ vector > 0)).all():
            break
        active = own @ vector > 0
        vector = unit(_residual(own[active].sum(axis=0), others, vector))
    return vector


def _residual(pull: np.ndarray, others: Points, guess: np.ndarray) -> np.ndarray:
    """The shortest pull − Nᵀa over 0 ≤ a ≤ 1. Points are freed from the kink outwards until it is optimal."""
    cosines = unit(others) @ guess
    weights, free = 1.0 * (cosines > 0), np.abs(cosines) <= np.sort(np.abs(cosines))[:16].max()
    while True:
        rest = pull - weights[~free] @ others[~free]
        weights[free] = optimize.lsq_linear(others[free].T, rest, (0, 1), method="bvls").x
        residual = pull - weights @ others
        wrong = ~free & ((others @ residual > 0) != (weights > 0))
        if not wrong.any():
            return residual if np.linalg.norm(residual) > 1e-9 * np.linalg.norm(pull) else 0 * residual
        free |= wrong
