"""How far a checkpoint's held-out loss can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._measure.scores import REAL, SEEN, Scores
from ontogeny._schema.held_out import Bound, Leak
from ontogeny._schema.trust import ContextLoss, TrustAnswer
from ontogeny._stats import bounds
from ontogeny._stats.copies import CONTEXT_LENGTHS
from ontogeny._stats.held_out import certificate, described, held_out_bounds, without
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

_FEWEST_ROWS_A_CONTEXT = 5


@dataclass(frozen=True)
class Overlap:
    """What the held-out rows share with the training data."""

    training_rows: int
    exact: Bool[np.ndarray, " rows"]
    near: Bool[np.ndarray, " rows"]
    """The exact copies included."""
    searched_all: bool
    grouped: Bool[np.ndarray, " rows"] | None = None
    contexts: Float[np.ndarray, "rows lengths"] | None = None
    """The share of each row's targets at each of CONTEXT_LENGTHS."""


def answer_trust(
    step: int | None,
    scores: Scores,
    structure: Structure,
    overlap: Overlap | None,
    *,
    regression: bool,
    compared: int,
    more_bounds: Sequence[Bound] = (),
) -> TrustAnswer:
    losses, errors = scores.losses[REAL], scores.errors[REAL].astype(float)
    found = [] if regression else held_out_bounds(errors, structure, compared=compared)
    if overlap is not None and not regression and SEEN in scores.errors:
        parameters = int(scores.arrays["parameters"])
        value = bounds.uniform_convergence(
            float(scores.errors[SEEN].mean()), parameters, overlap.training_rows
        )
        assumed = f"Independent training rows, and a VC dimension of {parameters:,}, the count of parameters."
        found.append(
            certificate("Uniform convergence", value, assumed).model_copy(update={"kind": "estimate"})
        )
    return TrustAnswer(
        **described(Mean.of_losses(losses, structure), losses, structure),
        step=step,
        metric="mse" if regression else "loss",
        error=Mean.of_losses(errors, structure).estimate(),
        bounds=[*found, *more_bounds],
        leaks=() if overlap is None else _leaks(overlap, losses, structure),
        contexts=_contexts(scores, overlap.contexts, structure)
        if overlap and overlap.contexts is not None
        else (),
    )


def _leaks(overlap: Overlap, losses: np.ndarray, structure: Structure) -> list[Leak]:
    leaks = [
        Leak(
            kind="duplicates",
            rows=overlap.near.sum(),
            exact_rows=overlap.exact.sum(),
            without=without(losses, overlap.near, structure),
            searched_all=overlap.searched_all,
        )
    ]
    if overlap.grouped is not None and structure.groups is not None:
        groups, rest = (
            len(np.unique(structure.groups[overlap.grouped])),
            without(losses, overlap.grouped, structure),
        )
        leaks.append(Leak(kind="groups", rows=overlap.grouped.sum(), groups=groups, without=rest))
    return leaks


def _contexts(scores: Scores, shares: np.ndarray, structure: Structure) -> list[ContextLoss]:
    """A ratio of two means over rows, with the interval of its linearisation."""
    found = []
    for length, sums, weights in zip(CONTEXT_LENGTHS, scores.arrays["by_context"].T, shares.T, strict=True):
        if (weights > 0).sum() >= _FEWEST_ROWS_A_CONTEXT:
            ratio = sums.mean() / weights.mean()
            mean = Mean.of(ratio + (sums - ratio * weights) / weights.mean(), structure, "positive")
            found.append(ContextLoss(length=length, share=weights.mean(), **dict(mean.estimate())))
    return found
