"""How many tokens act together in a prediction, and from how far back."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from ontogeny._questions.context.schema import ContextAnswer, Reach, ShadedPassage, Shading
from ontogeny._questions.history import Answered, History
from ontogeny._schema.base import Estimate
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure, linearised

if TYPE_CHECKING:
    from ontogeny._questions.context.measure import ContextPlan

_LEAST_EVIDENCE = 0.01


def answer(history: History, plan: "ContextPlan") -> Answered:
    structure = (plan.splits.structure if plan.held_out is plan.splits.test else plan.held_out.structure)[
        plan.rows
    ]
    orders = [
        effective_order(each, plan.epsilon, structure, len(history))
        for each in history["evidence", "evidence"]
    ]
    copying = [
        first - second
        for first, second in zip(history["first run", "loss"], history["repeat", "loss"], strict=True)
    ]
    return Answered(
        ContextAnswer(
            status="answered",
            effective_order=history.spread(each and each.mean for each in orders),
            effective_order_interval=history.spread(each and each.interval for each in orders),
            reach=[
                Reach(tokens=size, loss=history.means(history[f"reach {size}", "loss"], rows.structure))
                for size, rows in plan.pieces.items()
            ],
            copying=history.means(copying),
            examples=[_passage(history, plan, row) for row in range(len(plan.passages))],
        )
    )


def effective_order(
    evidence: Float[np.ndarray, "3 rows"], epsilon: float, structure: Structure, tries: int
) -> Estimate | None:
    """A term that joins the target with k − 1 other tokens survives a redraw with chance (1 − ε)^(k − 1)."""
    weights = 1 if structure.weights is None else structure.weights
    some, whole = evidence[0] - evidence[1:]
    if not is_clear(Mean.of(whole, structure), _LEAST_EVIDENCE, tries):
        return None
    lost = Mean.of(linearised(some * weights, whole * weights), replace(structure, weights=None))
    if lost.interval()[1] >= 1:
        return None
    value, low, high = 1 + np.log1p(-np.clip([lost.value, *lost.interval()], 0, None)) / np.log1p(-epsilon)
    return Estimate(mean=value, interval=(low, high))


def shaded(history: History) -> list[int]:
    """An early checkpoint, one in the middle and the last."""
    return sorted({len(history) // 3, 2 * len(history) // 3, len(history) - 1})


def _passage(history: History, plan: "ContextPlan", row: int) -> ShadedPassage:
    (measurement, places), shadings = plan.passages[row], []
    for at in shaded(history):
        (evidence,) = history.measured[at][f"passage {row}"]["evidence"]
        effects = evidence[0] - evidence[1:].reshape(len(places), -1).mean(axis=1)
        shadings.append(Shading(step=history.steps[at], effects=effects.round(3).tolist()))
    queries = measurement.queries
    ids, target = queries.inputs[0, places], queries.targets[0, queries.weights[0] > 0]
    *tokens, last = plan.spelled(np.r_[ids, target])
    return ShadedPassage(
        id=plan.held_out.id_of(plan.rows[row]), tokens=tokens, target=last, shadings=shadings
    )
