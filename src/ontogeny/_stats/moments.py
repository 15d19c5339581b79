"""How well two sets of rows agree in their connected 1-, 2- and 3-point statistics."""

import numpy as np
from jaxtyping import Float, Int

Rows = Int[np.ndarray, "rows length"]

_TRIPLES = 2000
_ROWS_AT_ONCE = 2048
_COMMON_TOKENS = {1: 1024, 2: 48, 3: 20}
_OFFSETS: dict[int, list[tuple[int, ...]]] = {
    1: [(0,)],
    2: [(0, lag) for lag in range(1, 9)],
    3: [(0, 1, 2), (0, 1, 3), (0, 2, 3)],
}


def agreement(rows: Rows, reference: Rows, points: int) -> float | None:
    """Pearson correlation over the commonest tokens at short distances, pooled over positions."""
    counts = np.bincount(reference.ravel(), minlength=int(rows.max()) + 1)
    common = np.argsort(-counts, kind="stable")[: _COMMON_TOKENS[points]]
    code = np.full(len(counts), len(common))
    code[common] = np.arange(len(common))
    patterns = [offsets for offsets in _OFFSETS[points] if offsets[-1] < rows.shape[1]]
    if not patterns:
        return None
    kept = (slice(len(common)),) * points
    ours, theirs = (
        np.concatenate([connected(code[side], each, len(common) + 1)[kept].ravel() for each in patterns])
        for side in (rows, reference)
    )
    return pearson(ours, theirs)


def pearson(first: Float[np.ndarray, " values"], second: Float[np.ndarray, " values"]) -> float | None:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() > 0 and second.std() > 0 else None


def connected(rows: Rows, offsets: tuple[int, ...], size: int) -> Float[np.ndarray, "..."]:
    """The joint cumulant of the one-hot tokens at up to three offsets from each other."""
    starts = rows.shape[1] - offsets[-1]
    shape = (size,) * len(offsets)
    cells = np.ravel_multi_index([rows[:, offset : offset + starts].ravel() for offset in offsets], shape)
    joint = np.bincount(cells, minlength=size ** len(offsets)).reshape(shape) / len(cells)
    if len(offsets) == 1:
        return joint
    # Up to three variables, the cumulant is the central moment: centre each axis in turn.
    axes = range(len(offsets))
    means = [joint.sum(axis=tuple(other for other in axes if other != axis), keepdims=True) for axis in axes]
    for axis, mean in enumerate(means):
        joint = joint - mean * joint.sum(axis=axis, keepdims=True)
    return joint


def aligned_agreement(
    rows: Rows, reference: Rows, points: int, weights: Float[np.ndarray, " reference_rows"] | None = None
) -> float | None:
    """Pearson correlation position by position: all sites, all pairs, and a fixed sample of triples."""
    size, length = int(max(rows.max(), reference.max())) + 1, rows.shape[1]
    if length < points:
        return None
    site = np.repeat(np.arange(length), size)
    rng = np.random.default_rng(0)
    sites = rng.random((_TRIPLES, length)).argsort(axis=1)[:, :3]
    triples = sites * size + reference[rng.integers(len(reference), size=(_TRIPLES, 1)), sites]

    def statistics(side: Rows, side_weights: np.ndarray | None) -> np.ndarray:
        part = np.ones(len(side)) if side_weights is None else side_weights
        part = (part / part.sum()).astype(np.float32)
        means = np.bincount((np.arange(length) * size + side).ravel(), np.repeat(part, length), length * size)
        if points == 1:
            return means
        total = np.zeros((len(means), len(means)) if points == 2 else _TRIPLES)
        for start in range(0, len(side), _ROWS_AT_ONCE):
            block, block_part = side[start : start + _ROWS_AT_ONCE], part[start : start + _ROWS_AT_ONCE]
            centred = np.eye(size, dtype=np.float32)[block].reshape(len(block), -1) - means.astype(np.float32)
            if points == 2:
                total += (centred.T * block_part) @ centred
            else:
                total += block_part @ centred[:, triples].prod(2)
        return total[site[:, None] < site] if points == 2 else total

    return pearson(statistics(rows, None), statistics(reference, weights))
