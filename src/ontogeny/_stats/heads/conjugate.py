"""Conjugate gradients for several systems at once. SciPy's take one at a time."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Steps = Float[np.ndarray, "rank systems outputs"]

_MOST_STEPS = 200


def conjugate_gradients(
    times: Callable[[Steps], Steps], residual: Steps, diagonal: Steps, tolerance: float
) -> Steps:
    """Solve times(x) = residual. `diagonal` is the preconditioner."""

    def dot(first: Steps, second: Steps) -> Float[np.ndarray, "systems 1"]:
        return np.einsum("dsc,dsc->s", first, second)[:, None] + np.finfo(residual.dtype).tiny

    solution, direction = np.zeros_like(residual), residual / diagonal
    first = size = dot(residual, direction)
    for _ in range(_MOST_STEPS):
        bent = times(direction)
        rate = size / dot(direction, bent)
        solution, residual = solution + rate * direction, residual - rate * bent
        scaled = residual / diagonal
        previous, size = size, dot(residual, scaled)
        if size.sum() <= tolerance * first.sum() or not direction.any():
            break
        direction = scaled + size / previous * direction
    return solution
