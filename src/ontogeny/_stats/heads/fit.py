"""A head whose penalty comes from leave-one-out, and whose stop comes from the duality gap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits

from ontogeny._schema.heads import SolverName
from ontogeny._stats.heads.left_out import left_out_scores
from ontogeny._stats.heads.losses import Loss, Scores
from ontogeny._stats.heads.problem import Basis, Point, Problem
from ontogeny._stats.heads.solvers import solve

Features = Float[np.ndarray, "rows features"]

STANDARD_ERRORS = 0.1
"""How close to the exact solution's the held-out loss is certified to be."""
_PENALTIES = 10.0 ** np.r_[1, 0, np.arange(-1, -8.1, -0.5)]
# Above this the penalty holds most directions near zero, and a rising loss means nothing yet.
_OPEN = 3e-3
_SMALL_PROBLEM = 1 << 21


@dataclass(frozen=True)
class Head:
    matrix: Float[np.ndarray, "features outputs"]
    intercept: Float[np.ndarray, " outputs"]
    penalty: float
    """For the features as they were given."""
    gap: float
    target: float
    left_out: Float[np.ndarray, " rows"]
    """The losses by which the penalty was chosen."""
    path: list[tuple[float, float]]
    """Each penalty that was tried, with the mean of those losses."""

    @property
    def certified(self) -> bool:
        return self.gap <= self.target

    def scores(self, features: Features) -> Scores:
        return features @ self.matrix + self.intercept


def fit_head(
    features: Features,
    loss: Loss,
    *,
    solver: SolverName = "newton",
    penalty: float | None = None,
    units: Int[np.ndarray, " rows"] | None = None,
    validation: tuple[Features, Loss] | None = None,
) -> Head:
    """Rows of one unit are left out together. With `validation`, those rows choose the penalty instead.

    Newton's method always walks the path, so that the penalty does not depend on `solver`. Another solver
    then starts from nothing at that penalty.
    """
    # On small matrices, handing each product to several threads costs more than it saves.
    with threadpool_limits(1 if features.size < _SMALL_PROBLEM else None, user_api="blas"):
        basis = Basis.of(features)
        problem = Problem(basis.design(features), basis.variances, loss, 1.0)
        judge = _judge(basis, units, validation)
        norm = float(np.linalg.norm(problem.design[:, 1:], axis=1).mean()) or 1.0
        # Among many classes each has little curvature, and the largest penalties all give the same head.
        penalties = _PENALTIES[_PENALTIES * loss.targets.shape[1] <= 100] if loss.coupled else _PENALTIES
        if penalty is not None:
            penalties = np.r_[penalties[penalty / basis.scale**2 < penalties][::2], penalty / basis.scale**2]
        path, (problem, point, left_out) = _walk(problem, penalties, judge, choose=penalty is None)
        error = max(float(left_out.std() / np.sqrt(len(left_out))), 1e-6 * loss.lipschitz)
        target = problem.penalty / 2 * (STANDARD_ERRORS * error / (loss.lipschitz * norm)) ** 2
        point = solve(solver, problem, point if solver == "newton" else problem.at(problem.start()), target)
    path = [(tried * basis.scale**2, mean) for tried, mean in path]
    matrix, intercept = basis.in_features(point.weights)
    return Head(
        matrix, intercept, problem.penalty * basis.scale**2, problem.gap(point), target, left_out, path
    )


def _judge(
    basis: Basis, units: np.ndarray | None, validation: tuple[Features, Loss] | None
) -> Callable[[Problem, Point], np.ndarray]:
    if validation is None:
        return lambda problem, point: problem.loss.values(left_out_scores(problem, point, units))
    design, loss = basis.design(validation[0]), validation[1]
    return lambda problem, point: loss.values(design @ point.weights)


def _walk(
    problem: Problem, penalties: np.ndarray, judge: Callable[[Problem, Point], np.ndarray], *, choose: bool
) -> tuple[list[tuple[float, float]], tuple[Problem, Point, np.ndarray]]:
    """Downwards with warm starts. A looser gap serves here: it only has to rank the penalties.

    Returns the path, and its best point if it is to `choose`, or else its last.
    """
    path: list[tuple[float, float]] = []
    point = problem.at(problem.start())
    for penalty in penalties.tolist():
        target = 1e-4 * point.value
        problem, point = problem.with_penalty(penalty, point)
        point = solve("newton", problem, point, target)
        losses = judge(problem, point)
        if not (choose and path) or losses.mean() < min(mean for _, mean in path):
            kept = problem, point, losses
        path.append((penalty, float(losses.mean())))
        if choose and penalty < _OPEN and path[-1][1] >= path[-2][1]:
            break
    return path, kept
