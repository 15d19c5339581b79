"""Whether Markov chains have forgotten where they started."""

import numpy as np
from jaxtyping import Float, Int

from ontogeny._research.schema import Mixing, Sampler
from ontogeny._stats.intervals import Mean

LARGEST_R_HAT = 1.1
_LARGEST_EXCESS_UNCHANGED = 0.05
# Two mean losses differ when they are this many standard errors apart, and also this part of the larger.
_STANDARD_ERRORS = 4
_LARGEST_START_GAP = 0.03
_LARGEST_DRIFT = 0.15


def r_hat(traces: Float[np.ndarray, "draws chains"]) -> float | None:
    """Gelman and Rubin's statistic, on chains split in two. None when no chain moved."""
    half = len(traces) // 2
    split = np.hstack([traces[:half], traces[-half:]])
    within, between = split.var(axis=0, ddof=1).mean(), split.mean(axis=0).var(ddof=1)
    return float(np.sqrt((half - 1) / half + between / within)) if within > 1e-12 else None


def judge_mixing(
    sampler: Sampler,
    traces: Float[np.ndarray, "sweeps chains"],
    halfway: Int[np.ndarray, "chains length"],
    final: Int[np.ndarray, "chains length"],
    *,
    hot: int,
    real_loss: Mean,
) -> Mixing:
    """`traces` holds each sweep's mean conditional loss. The first `hot` chains started hot."""
    late = traces[len(traces) // 2 :]
    statistic = r_hat(late)
    from_hot, from_cold = Mean.of(late[:, :hot].mean(axis=0)), Mean.of(late[:, hot:].mean(axis=0))
    unchanged, by_chance = (float(np.mean(final == np.roll(halfway, shift, axis=0))) for shift in (0, 1))
    return Mixing(
        sampler=sampler,
        sweeps=len(traces),
        r_hat=statistic,
        unchanged_share=unchanged,
        unchanged_by_chance=by_chance,
        loss=from_hot.value,
        loss_from_cold=from_cold.value,
        real_loss=real_loss.value,
        mixed=statistic is not None
        and statistic <= LARGEST_R_HAT
        and unchanged - by_chance <= _LARGEST_EXCESS_UNCHANGED
        and not _differ(from_hot, from_cold, _LARGEST_START_GAP),
        drifted=_differ(from_hot, real_loss, _LARGEST_DRIFT),
    )


def _differ(first: Mean, second: Mean, part: float) -> bool:
    noise = _STANDARD_ERRORS * np.hypot(first.standard_error, second.standard_error)
    return bool(abs(first.value - second.value) > max(noise, part * max(first.value, second.value)))
