"""Whether fitting the training set did harm."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ontogeny._questions.history import NO_TEST, TEST, TRAIN, Answered, History
from ontogeny._questions.overfitting.audit import listings
from ontogeny._questions.overfitting.objective import objective_differs
from ontogeny._questions.overfitting.schema import OverfittingAnswer
from ontogeny._questions.overfitting.suspects import audit_keys, learning_curves, to_relabel
from ontogeny._runtime.notes import warn
from ontogeny._runtime.out_folder import RELABEL
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.course import Course
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import ACCURACY, LOSS

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan
    from ontogeny._tasks.base import Splits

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


def answer(history: History, plan: "OverfittingPlan") -> Answered:
    splits = plan.splits
    fields: dict[str, Any] = audit_keys(history, plan)
    if not splits.has_test:
        return Answered(OverfittingAnswer(status="skipped", reason=NO_TEST[0], remedy=NO_TEST[1], **fields))
    scales, tempered = history["temperature", "scale"], history["temperature", "tempered"]
    held_out, unit = Mean.of(history[TEST, "loss"][-1], splits.structure), splits.task.units(splits.test)[0]
    gap = held_out.minus(Mean.of(history[TRAIN, "loss"][-1], plan.train.structure))
    level = splits.task.magnitude(held_out.value)
    apart = _Cost(gap, 0, max(0.01 * level, 0.005 * unit), max(0.5 * level, 0.1 * unit))
    tempered_or_plain = tempered or history[TEST, "loss"]
    costs = _costs(history, splits, tempered_or_plain) if len(history) > 1 else {}
    fields |= {f"{name}_cost": cost.mean.estimate() for name, cost in costs.items()} | {
        "gap": gap.estimate(),
        "temperature": 1 / float(scales[-1]) if scales else None,
        "tempered_loss": history.means(tempered, splits.structure),
        "signal_to_noise": plan.signal_to_noise,
    }
    if not splits.task.reads_outputs:
        fields["error_cost"] = None
    softened = bool(costs and scales) and float(scales[-1]) < 1
    mended = softened and costs["tempered"].mean.value < costs["loss"].mean.value / 5
    differs = objective_differs(history, plan, overconfident=mended)
    judged = ["metric"] if "metric" in costs else ["error"]
    if not differs and not ("metric" in costs and _gained(history, splits, costs["tempered"].index)):
        judged.insert("metric" in costs, "tempered")
        if splits.metric is LOSS and costs and _gained(history, splits, costs["error"].index):
            judged.remove("error")  # Where two tokens are about as likely, the likelier one comes and goes.
        elif "error" in judged and costs and _errs_by_chance(history, splits, costs):
            judged.remove("error")
    by = (
        Course(tempered_or_plain, splits.structure)
        if "tempered" in judged
        else history.course(TEST, splits.metric, splits.structure)
    )
    harms = [costs[name] for name in judged if name in costs]
    miscalibrated = bool(costs) and costs["loss"].clear and not differs and splits.task.classifies
    confidence = ("overconfident" if softened else "underconfident") if miscalibrated else None
    verdict = _verdict(history.steps, apart, harms, held_out.rows, by.best(splits.chooses), confidence)
    if "rows_needed" in verdict and splits.task.scores_examples and splits.structure.kind == "grouped":
        verdict["remedy"] += " The added rows must come from more groups."
    if differs:
        message = (
            f"{history.name}: training seems to have used a different loss from the plain one that is"
            " measured here, for example with class weights. A high or rising loss is then not a sign of"
            " overfitting."
        )
        warn("objective_differs", message)
    return Answered(OverfittingAnswer(**verdict, **fields, objective_differs=differs), details=history)


def tables(history: History, plan: "OverfittingPlan") -> dict[str, pl.DataFrame]:
    ids = list(map(plan.train.id_of, range(len(plan.train))))
    ranks = {"rank": np.argsort(listings(history, plan)["train"].order) + 1}
    examples = pl.DataFrame({"row": plan.train.rows, **learning_curves(history), "id": ids, **ranks})
    found = {"examples": examples.sort("row").with_columns(pl.col("^fitted_at$").replace(-1, None))}
    return found | ({RELABEL: to_relabel(history, plan)} if plan.splits.task.picks_one_class else {})


def _gained(history: History, splits: "Splits", since: int) -> bool:
    levels = history.course(TEST, splits.metric, splits.structure).levels
    if isinstance(splits.metric, AnswerMetric) and np.isclose(levels[-1], levels[since]):
        return False  # Between checkpoints that answer equally well, the loss decides.
    return bool(levels[-1] <= levels[since])


def _errs_by_chance(history: History, splits: "Splits", costs: dict[str, _Cost]) -> bool:
    """Whether only the judging half of the rows shows more errors, while its calibrated loss improved."""
    error, on_all_rows = costs["error"], Course(history[TEST, "error"], splits.structure)
    return error.clear and costs["tempered"].mean.value < 0 and not on_all_rows.rises(error.index, -1)


def _verdict(
    steps: list[int | None], apart: _Cost, harms: list[_Cost], rows: int, best: int, confidence: str | None
) -> dict[str, Any]:
    shortfall = max([cost.shortfall for cost in harms] + [0 if apart.clear else apart.shortfall])
    harm = next((cost for cost in harms if cost.clear), None)
    if rows < FEWEST_ROWS or (harm is None and shortfall > 1):
        needed = int(float(f"{max(FEWEST_ROWS, 1.2 * rows * shortfall):.2g}"))
        reason = f"{rows:,} held-out rows are too few to confirm or rule out harmful overfitting."
        remedy = f"Hold out about {needed:,} rows, and raise --sequences if it is lower than that."
        return {"status": "undecided", "reason": reason, "remedy": remedy, "rows_needed": needed}
    if not harms and apart.clear:
        reason = (
            "Training loss is significantly below held-out loss, but it takes earlier checkpoints to see"
            " whether that did harm."
        )
        return {"status": "undecided", "reason": reason, "remedy": "Add earlier checkpoints."}
    if harm is not None:
        return {"status": "answered", "verdict": "harmful", "best_step": steps[harm.index]}
    verdict = confidence or ("harmless" if apart.clear else "none")
    return {"status": "answered", "verdict": verdict, "best_step": steps[best]}


def _costs(history: History, splits: "Splits", tempered: list[np.ndarray]) -> dict[str, _Cost]:
    """Against the earlier checkpoint that is best on the rows that choose, measured on the others."""
    structure = splits.structure
    judges = ~splits.chooses
    loss_unit, error_unit = splits.task.units(splits.test)

    def cost(values: list[np.ndarray], unit: float) -> _Cost:
        backwards = [structure.mean(each, splits.chooses) for each in values[-2::-1]]
        index = len(values) - 2 - int(np.argmin(backwards))
        level = splits.task.magnitude(structure.mean(values[index], judges))
        mean = Mean.of((values[-1].astype(float) - values[index])[judges], structure[judges])
        return _Cost(mean, index, max(0.01 * level, 0.003 * unit), max(0.25 * level, 0.05 * unit))

    costs = {
        "loss": cost(history[TEST, "loss"], loss_unit),
        "tempered": cost(tempered, loss_unit),
        "error": cost(history[TEST, "error"], error_unit),
    }
    if isinstance(splits.metric, AnswerMetric) or (splits.metric.is_share and splits.metric is not ACCURACY):
        costs["metric"] = cost(list(history.course(TEST, splits.metric, structure).values), 1.0)
    return costs
