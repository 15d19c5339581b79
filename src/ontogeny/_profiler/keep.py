"""The one checkpoint to keep."""

from ontogeny._schema.profile import Keep, RunResult

_BY_OVERFITTING = {
    "harmful": "Later checkpoints do worse on held-out data, and no temperature mends that.",
    "overconfident": "It is as good as any, once its logits are divided by the temperature.",
    "harmless": "No earlier checkpoint is clearly better on held-out data.",
    "none": "No earlier checkpoint is clearly better on held-out data.",
}


def recommend(paths: dict[int | None, str], run: RunResult) -> Keep:
    """`paths` are the usable checkpoints' by step. The last is kept unless another is clearly better."""
    overfitting, features = run.overfitting, run.features
    step = list(paths)[-1]
    reason = "It is the last, and nothing showed whether an earlier one is better."
    judge = None
    if features.target == "transfer" and features.verdict is not None:
        reason, judge = "No earlier checkpoint transfers clearly better.", "features"
        if features.verdict in ("peak", "declining") and features.best_step != step:
            step, reason = features.best_step, "Its features transfer best."
    elif overfitting.verdict is not None and len(paths) > 1:
        reason, judge = _BY_OVERFITTING[overfitting.verdict], "overfitting"
        step = overfitting.best_step if overfitting.verdict == "harmful" else step
    return Keep(step=step, path=paths[step], reason=reason, decided_by=judge)
