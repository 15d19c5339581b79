"""The area under the ROC curve as a mean over rows, so that any interval for a mean serves it."""

import numpy as np
from jaxtyping import Bool, Float, Int


def auc_values(
    positive: Bool[np.ndarray, " rows"],
    scores: Float[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"] | None = None,
) -> Float[np.ndarray, " rows"]:
    """The AUC plus each row's influence on it (DeLong, DeLong and Clarke-Pearson 1988). Ties count half.

    With one class only, it is that of chance.
    """
    order = np.argsort(scores)
    sides, ordered = positive[order], scores[order]
    shares = np.full(len(scores), 1 / len(scores)) if weights is None else weights[order] / weights.sum()
    level = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
    ups, downs = (np.bincount(level, shares * side) for side in (sides, ~sides))
    if not (ups.any() and downs.any()):
        return np.full(len(scores), 0.5)
    above, below = ups[::-1].cumsum()[::-1], downs.cumsum()
    beats, beaten = (below - downs / 2) / below[-1], (above - ups / 2) / above[0]
    area = np.average(beats, weights=ups)
    values = np.empty(len(scores))
    values[order] = area + np.where(
        sides, (beats[level] - area) / above[0], (beaten[level] - area) / below[-1]
    )
    # A perfect ranking, or a perfectly wrong one, has no spread at all.
    return np.full(len(scores), np.round(area)) if min(area, 1 - area) < 1e-14 else values


def auc_of_commonest(
    present: Bool[np.ndarray, "rows labels"], scores: Float[np.ndarray, "rows labels"], most: int
) -> Float[np.ndarray, " rows"]:
    """Averaged over the `most` commonest labels that at least two rows have, and two lack."""
    counts = present.sum(axis=0)
    ranked = [each for each in np.argsort(-counts) if 2 <= counts[each] <= len(present) - 2]
    areas = [auc_values(present[:, each], scores[:, each]) for each in ranked[:most]]
    return np.mean(areas or [np.full(len(present), 0.5)], axis=0)


def ranking(
    targets: Int[np.ndarray, " rows"], scores: Float[np.ndarray, "rows classes"], most: int
) -> Float[np.ndarray, " rows"]:
    """The AUC of each class against the rest, averaged over the `most` commonest."""
    return auc_of_commonest(targets[:, None] == np.arange(targets.max(initial=0) + 1), scores, most)
