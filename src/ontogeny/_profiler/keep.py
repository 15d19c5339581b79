"""The one checkpoint to keep."""

from ontogeny._questions.history import REAL, History
from ontogeny._schema.profile import Keep, RunResult
from ontogeny._tasks.base import Splits

_BY_OVERFITTING = {
    "harmful": "Later checkpoints do worse on held-out data, and no temperature mends that.",
    "overconfident": "It is as good as any, once its logits are divided by the temperature.",
}
_UNUSABLE = "No checkpoint beats the baseline, so none is fit for use."


def recommend(history: History, splits: Splits, run: RunResult) -> Keep:
    """The last checkpoint, unless the held-out rows show that another is better."""
    metric, overfitting, features = splits.metric, run.overfitting, run.features
    course, last = history.course(REAL, metric, splits.structure), len(history) - 1
    best = course.best()
    ties = course.ties(splits.size(metric, course.levels[best]))
    at, reason, judge = last, "It is the last, and nothing showed whether an earlier one is better.", None
    if features.target == "transfer" and features.verdict is not None:
        reason, judge = "No earlier checkpoint transfers clearly better.", "features"
        if features.verdict in ("peak", "declining") and features.best_step != history.steps[last]:
            at, reason = history.steps.index(features.best_step), "Its features transfer best."
    elif splits.has_test and last:
        reason = f"No earlier checkpoint has a clearly better {metric.title}."
        judge = "overfitting" if overfitting.verdict else "metric"
        unharmed = history.steps.index(overfitting.best_step) if overfitting.verdict == "harmful" else None
        if last not in ties:
            at, reason = best, f"It has the best {metric.title}, and the last checkpoint's is clearly worse."
            judge = "overfitting" if unharmed is not None else "metric"
        elif unharmed in ties:
            at, reason = unharmed, _BY_OVERFITTING["harmful"]
        elif overfitting.verdict == "overconfident":
            reason = _BY_OVERFITTING["overconfident"]
    usable = run.baseline is None or run.baseline.beaten is not False
    if at == last and judge and run.checkpoints[-1].status == "non_finite":
        reason = "It is the last that gives finite outputs, and no earlier one is clearly better."
    return Keep(
        step=history.steps[at],
        path=history.checkpoints[at].path,
        reason=reason if usable else _UNUSABLE,
        decided_by=judge,
        usable=usable,
        metric=metric.name,
        ties=[history.steps[index] for index in ties] if splits.has_test else (),
    )
