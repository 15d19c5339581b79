"""The step at which a share passes one half for good."""

import numpy as np
from jaxtyping import Bool, Float

HALF = 0.5


def first_lasting(share: Float[np.ndarray, " steps"], below_floor: Bool[np.ndarray, " steps"]) -> int | None:
    """The first checkpoint with a share of one half or more that no later checkpoint takes back.

    A share can fall again as higher orders arrive, so a later checkpoint also keeps the order
    when its real loss is below the order's floor.
    """
    reached = share >= HALF
    kept_from_here = np.logical_and.accumulate((reached | below_floor)[::-1])[::-1]
    candidates = np.flatnonzero(reached & kept_from_here)
    return int(candidates[0]) if len(candidates) else None


def crossing_step(
    steps: Float[np.ndarray, " steps"],
    share: Float[np.ndarray, " steps"],
    below_floor: Bool[np.ndarray, " steps"],
) -> float:
    """The lasting crossing, interpolated in log(1 + step) and held within the range of `steps`."""
    after = first_lasting(share, below_floor)
    if after is None:
        return float(steps[-1])
    if after == 0:
        return float(steps[0])
    pair = slice(after - 1, after + 1)
    return float(np.expm1(np.interp(HALF, share[pair], np.log1p(steps[pair]))))
