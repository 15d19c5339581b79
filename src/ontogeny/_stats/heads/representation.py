"""What a set of features is worth to a linear head."""

import numpy as np
from jaxtyping import Float, Int

from ontogeny._schema.heads import Representation
from ontogeny._stats.bounds import DELTA
from ontogeny._stats.geometry import effective_rank
from ontogeny._stats.heads.fit import Features, Head
from ontogeny._stats.heads.losses import Logistic, Loss, Squared
from ontogeny._stats.heads.problem import Basis

_PENALTIES = 10.0 ** np.arange(1, -8.1, -0.25)
_MARGINS = 2.0 ** np.arange(-3, 7)


def measure_representation(
    features: Features, loss: Loss, head: Head, units: Int[np.ndarray, " rows"] | None
) -> Representation:
    """The ridge probe's targets are ±1 for classes. One eigendecomposition serves all penalties."""
    basis, rows = Basis.of(features), len(features)
    targets = loss.targets if isinstance(loss, Squared) else 2 * loss.targets - 1
    variances = np.r_[1, basis.variances]
    whitened = basis.design(features) / np.sqrt(rows * variances)
    projected, squares, tried = whitened.T @ targets, whitened**2, []
    shared = [] if units is None else _by_size(units)
    for penalty in _PENALTIES:
        kept = variances / (variances + np.r_[0, np.full(len(basis.variances), penalty)])
        residuals = targets - whitened @ (kept[:, None] * projected)
        left_out = residuals / np.maximum(1 - squares @ kept, 1e-12)[:, None]
        for members in shared:
            left_out[members] = _without(whitened[members] * np.sqrt(kept), residuals[members])
        generalised = (residuals**2).mean() / max(1 - kept.sum() / rows, 1e-12) ** 2
        tried.append((float((left_out**2).mean()), float(generalised), float(penalty) * basis.scale**2))
    error, generalised, penalty = min(tried)
    start, small, large = tail_ranks(basis.variances, rows)
    return Representation(
        left_out_error=error,
        generalised_cv=generalised,
        ridge_penalty=penalty,
        effective_rank=effective_rank(np.sqrt(basis.variances)),
        tail_start=start,
        tail_rank=small,
        tail_rank_squared=large,
        margin_bound=_margin_bound(features, loss, head, basis) if type(loss) is Logistic else None,
    )


def _by_size(units: Int[np.ndarray, " rows"]) -> list[Int[np.ndarray, "units size"]]:
    """The rows of the units that have several. Units of one size are stacked, to be solved in one call."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)[units[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]


def _without(factor: Float[np.ndarray, "units size rank"], residuals: np.ndarray) -> np.ndarray:
    """(I − FFᵀ)⁻¹ r: the residuals of several rows that are left out together."""
    (_, size, rank), turned = factor.shape, factor.transpose(0, 2, 1)
    if size <= rank:
        return np.linalg.solve((1 + 1e-12) * np.eye(size) - factor @ turned, residuals)
    return residuals + factor @ np.linalg.solve(
        (1 + 1e-12) * np.eye(rank) - turned @ factor, turned @ residuals
    )


def tail_ranks(variances: np.ndarray, rows: int) -> tuple[int, float, float]:
    """k, r_k and R_k of Bartlett, Long, Lugosi and Tsigler (2020), for falling eigenvalues."""
    if not len(variances):
        return 0, 0.0, 0.0
    tails, squares = (np.cumsum(values[::-1])[::-1] for values in (variances, variances**2))
    # A sample has fewer eigenvalues than rows, so half their count stands for "as many as the rows".
    start = int(np.argmax(tails / variances >= rows / 2))
    return start, float(tails[start] / variances[start]), float(tails[start] ** 2 / squares[start])


def _margin_bound(features: Features, loss: Loss, head: Head, basis: Basis) -> float:
    """The Rademacher bound for the head's norm, at the best of a few margins."""
    rows, margins = len(features), ((2 * loss.targets - 1) * head.scores(features))[:, 0]
    capacity = 2 * np.linalg.norm(head.matrix) * basis.scale / np.sqrt(rows)
    confidence = 3 * np.sqrt(np.log(2 * len(_MARGINS) / DELTA) / (2 * rows))
    return float(min((margins < margin).mean() + capacity / margin for margin in _MARGINS) + confidence)
