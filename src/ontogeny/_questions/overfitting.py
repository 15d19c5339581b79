"""Whether fitting the training set did harm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ontogeny._measure.scores import REAL, SEEN, Scores
from ontogeny._questions.evidence import History, RealRows, SeenRows
from ontogeny._questions.suspects import suspects_of
from ontogeny._schema.overfitting import OverfittingAnswer
from ontogeny._stats.intervals import Mean

FEWEST_ROWS = 100


@dataclass(frozen=True)
class _Cost:
    """The last checkpoint's value minus another's."""

    mean: Mean
    index: int
    negligible: float
    tolerable: float
    """To call training on harmless, a cost above this must be ruled out."""

    @property
    def clear(self) -> bool:
        return self.mean.interval()[0] > 0 and self.mean.value > self.negligible

    @property
    def shortfall(self) -> float:
        """By what factor the rows must grow until a cost is either clear or ruled out. At most 1 if it is."""
        reach = max(
            self.tolerable - self.mean.value, self.mean.value if self.mean.value > self.negligible else 0
        )
        return (self.mean.half_width() / reach) ** 2


def answer_overfitting(
    history: History, real: RealRows, seen: SeenRows, *, has_temperature: bool
) -> OverfittingAnswer:
    last = history.scores[-1]
    held_out = Mean.of(last.losses[REAL], real.structure)
    gap = held_out.minus(Mean.of(last.losses[SEEN], seen.structure))
    apart = _Cost(
        gap,
        0,
        _part(0.01, held_out.value, 0.005 * real.loss_unit),
        _part(0.5, held_out.value, 0.1 * real.loss_unit),
    )
    fields: dict[str, Any] = {
        "gap": gap.estimate(),
        "temperature": 1 / last.scale if has_temperature else None,
        "tempered_loss": history.series(lambda scores: scores.tempered) if has_temperature else (),
        "signal_to_noise": seen.signal_to_noise,
        "suspects": suspects_of(history, seen),
    }
    costs = _costs(history, real) if len(history) > 1 else {}
    fields |= {f"{name}_cost": cost.mean.estimate() for name, cost in costs.items()}
    harms = [costs[name] for name in ("tempered", "error") if name in costs]
    shortfall = max([cost.shortfall for cost in harms] + [0 if apart.clear else apart.shortfall])
    harm = next((cost for cost in harms if cost.clear), None)
    if held_out.rows < FEWEST_ROWS or (harm is None and shortfall > 1):
        needed = int(float(f"{max(FEWEST_ROWS, 1.2 * held_out.rows * shortfall):.2g}"))
        reason = f"{held_out.rows:,} held-out rows are too few to show harm, or to rule it out."
        remedy = f"Hold out about {needed:,} rows like these, and let --sequences cover them."
        return OverfittingAnswer(
            status="undecided", reason=reason, remedy=remedy, rows_needed=needed, **fields
        )
    if not costs and apart.clear:
        reason = (
            "Training loss is clearly below held-out loss, but one checkpoint cannot show whether that did "
            "harm."
        )
        return OverfittingAnswer(
            status="undecided", reason=reason, remedy="Add earlier checkpoints.", **fields
        )
    if harm is not None:
        return OverfittingAnswer(
            status="answered", verdict="harmful", best_step=history.steps[harm.index], **fields
        )
    chosen = int(np.argmin([scores.tempered[real.chooses].mean() for scores in history.scores][::-1]))
    verdict = "overconfident" if costs and costs["loss"].clear else "harmless" if apart.clear else "none"
    return OverfittingAnswer(
        status="answered", verdict=verdict, best_step=history.steps[::-1][chosen], **fields
    )


def _part(share: float, of: float, least: float) -> float:
    return max(share * of, least)


def _costs(history: History, real: RealRows) -> dict[str, _Cost]:
    """Against the earlier checkpoint that is best on the rows that choose, measured on the others."""
    judges = ~real.chooses
    structure = real.structure[judges]

    def cost(read: Callable[[Scores], np.ndarray], unit: float) -> _Cost:
        values = [read(scores).astype(float) for scores in history.scores]
        index = len(values) - 2 - int(np.argmin([each[real.chooses].mean() for each in values[-2::-1]]))
        level = float(values[index][judges].mean())
        mean = Mean.of((values[-1] - values[index])[judges], structure)
        return _Cost(mean, index, _part(0.01, level, 0.003 * unit), _part(0.25, level, 0.05 * unit))

    return {
        "loss": cost(lambda scores: scores.losses[REAL], real.loss_unit),
        "tempered": cost(lambda scores: scores.tempered, real.loss_unit),
        "error": cost(lambda scores: scores.errors[REAL], real.error_unit),
    }
