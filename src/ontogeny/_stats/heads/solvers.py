"""Three ways to the same minimum. Each stops when the duality gap is below its target, or at its cap."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from ontogeny._schema.heads import SolverName
from ontogeny._stats.heads.problem import Point, Problem

NEWTON_STEPS = 100
LBFGS_STEPS = 5000
SVRG_EPOCHS = 3000
_BATCH = 32


def solve(name: SolverName, problem: Problem, point: Point, target: float) -> Point:
    """A few rounds, because settling the intercept can open the gap again."""
    for aim in (target, target / 10, target / 100):
        reached = _SOLVERS[name](problem, point, aim)
        point = problem.settled(reached)
        if problem.gap(point) <= target or problem.gap(reached) > aim:
            break
    return point


def _newton(problem: Problem, point: Point, target: float) -> Point:
    """Each step is found by conjugate gradients, so the Hessian is never formed."""
    for _ in range(NEWTON_STEPS):
        if problem.gap(point) <= target:
            break
        step = problem.newton_steps(point, -point.gradient[:, None], tolerance=0.01)[:, 0]
        change, slope, size = problem.design @ step, float((step * point.gradient).sum()), 1.0
        while True:
            moved = problem.at(point.weights + size * step, point.scores + size * change)
            if size <= 1e-6 or moved.value <= point.value * (1 + 1e-14) + 1e-4 * size * slope:
                break
            size /= 2
        point = moved
    return point


def _lbfgs(problem: Problem, point: Point, target: float) -> Point:
    root, latest = np.sqrt(problem.diagonal(point)), point

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        latest = problem.at(flat.reshape(root.shape) / root)
        return latest.value, (latest.gradient / root).ravel()

    def stop_if_certified(intermediate_result: object) -> None:
        if problem.gap(latest) <= target:
            raise StopIteration

    options = {"maxiter": LBFGS_STEPS, "ftol": 0, "gtol": 0}
    start = (point.weights * root).ravel()
    optimize.minimize(
        evaluate, start, jac=True, method="L-BFGS-B", callback=stop_if_certified, options=options
    )
    return latest


def _svrg(problem: Problem, point: Point, target: float) -> Point:
    """Johnson and Zhang (2013), in small batches. An epoch that raises P is undone at half the rate."""
    rng, rate, rows = np.random.default_rng(0), 0.25, len(problem.design)
    for _ in range(SVRG_EPOCHS):
        if problem.gap(point) <= target:
            break
        weights, steps = point.weights.copy(), rate / problem.diagonal(point)
        for batch in np.array_split(rng.permutation(rows), max(1, rows // _BATCH)):
            design = problem.design[batch]
            change = problem.loss.predictions(design @ weights) - point.predictions[batch]
            penalty = problem.penalties * (weights - point.weights)
            weights -= steps * (design.T @ change / len(batch) + penalty + point.gradient)
        moved = problem.at(weights)
        point, rate = (
            (moved, min(1.05 * rate, 1)) if moved.value <= point.value * (1 + 1e-14) else (point, rate / 2)
        )
    return point


_SOLVERS: dict[SolverName, Callable[[Problem, Point, float], Point]] = {
    "newton": _newton,
    "lbfgs": _lbfgs,
    "svrg": _svrg,
}
