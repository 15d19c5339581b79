"""Whether training lowered something other than the loss that is measured."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ontogeny._questions.history import TRAIN, History
from ontogeny._stats.course import WOBBLES, Course
from ontogeny._stats.intervals import FEWEST_EVENTS
from ontogeny._stats.metrics import LOSS

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan

_OVERCALLED = 2
_SEPARATED = 0.2


def objective_differs(history: History, plan: "OverfittingPlan", *, overconfident: bool) -> bool:
    """A rise that a higher temperature mends needs no other explanation."""
    return _favours_rare_class(history) or (not overconfident and _loss_rose(history, plan))


def _loss_rose(history: History, plan: "OverfittingPlan") -> bool:
    """On training rows, while the ranking or the error got no worse: noise and divergence harm both."""
    structure, unit = plan.train.structure, plan.splits.task.units(plan.splits.test)[0]
    losses = history.course(TRAIN, LOSS, structure)
    lowest, level = losses.best(), plan.splits.task.magnitude(losses.levels.min())
    by_row = losses.values[-1] - losses.values[lowest]
    if plan.splits.used.vocabulary and np.median(by_row) < by_row.mean() / 2:
        return False  # Another objective moves all rows of a text alike. These few were forgotten.
    other = Course([-each for each in history[TRAIN, "ranking"]] or history[TRAIN, "error"], structure)
    least = max(0.05 * level, 0.005 * unit)
    if not other.rises(-1, lowest):
        least = max(least, 0.1 * level, WOBBLES * losses.wobble())
    return bool(other.levels[-1] <= other.levels[lowest]) and losses.rises(lowest, -1, least, len(history))


def _favours_rare_class(history: History) -> bool:
    """With class weights or resampling the loss need not rise, but the rare class stays too likely.

    Without them that is so only at the start, and passes before the classes are told apart.
    """
    if (
        not (margins := history[TRAIN, "margin"])
        or (rare := history[TRAIN, "positive"][0]).sum() < FEWEST_EVENTS
    ):
        return False
    halfway = np.searchsorted([each or 0 for each in history.steps], (history.steps[-1] or 0) / 2)
    later = special.expit(np.array(margins[halfway:]))
    return bool(
        later.mean(axis=1).min() > _OVERCALLED * rare.mean()
        and later[0, rare].mean() - later[0, ~rare].mean() > _SEPARATED
    )
