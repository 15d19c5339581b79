"""The scores that each row would get from a head fitted without it, from one Newton step."""

import numpy as np
from jaxtyping import Int
from scipy import linalg

from ontogeny._stats.heads.losses import Scores, Squared
from ontogeny._stats.heads.problem import Point, Problem

_MOST_LEVERAGE = 1 - 1e-9
_FOLDS = 12
_FEWEST_FOLDS = 4
_MOST_SCORES_A_ROW = 400


def left_out_scores(problem: Problem, point: Point, units: Int[np.ndarray, " rows"] | None = None) -> Scores:
    """Rows of one unit (copies, or a group) are left out together."""
    if units is None and not problem.loss.coupled:
        return _one_by_one(problem, point)
    count = int(np.clip(_MOST_SCORES_A_ROW // point.scores.shape[1], _FEWEST_FOLDS, _FOLDS))
    if units is None:
        # Dealt out in order of class, so that every fold has its share of each.
        units = np.argsort(np.argsort(problem.loss.targets.argmax(axis=1), kind="stable"))
    return by_folds(problem, point, units % count)


def _one_by_one(problem: Problem, point: Point) -> Scores:
    """z + g·q / (1 − h·q), with q = xᵀ(XᵀHX + nλI)⁻¹x. It is exact for the squared loss."""
    rows, curvatures = len(problem.design), problem.loss.curvatures(point.predictions)[:, :1]
    if isinstance(problem.loss, Squared):
        reach = problem.design**2 @ (1 / (np.r_[1, problem.variances] + problem.penalties[:, 0])) / rows
    else:
        weighted = problem.design * np.sqrt(curvatures + 1e-12)
        hessian = weighted.T @ weighted + np.diag(rows * problem.penalties[:, 0])
        solved = linalg.solve_triangular(linalg.cholesky(hessian, lower=True), problem.design.T, lower=True)
        reach = np.einsum("dn,dn->n", solved, solved)
    slopes = point.predictions - problem.loss.targets
    return point.scores + slopes * reach[:, None] / (
        1 - np.minimum(curvatures * reach[:, None], _MOST_LEVERAGE)
    )


def by_folds(problem: Problem, point: Point, folds: Int[np.ndarray, " rows"]) -> Scores:
    """The same step without a whole fold. For many classes the Hessian is too large to invert, so all folds'
    steps are found together by conjugate gradients."""
    members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    design, slopes = problem.design, point.predictions - problem.loss.targets
    pulls = np.stack(
        [design[rows].T @ slopes[rows] / len(design) - point.gradient for rows in members], axis=1
    )
    steps = problem.newton_steps(point, pulls, 0.002, kept=folds[:, None] != np.arange(len(members)))
    scores = point.scores.copy()
    for fold, rows in enumerate(members):
        scores[rows] += design[rows] @ steps[:, fold]
    return scores
