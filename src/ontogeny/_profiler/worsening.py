"""What the curves that end clearly worse than their best add to the diagnosis."""

from collections.abc import Iterator

from ontogeny._profiler.curves import Followed
from ontogeny._profiler.events import LOSSES
from ontogeny._questions.history import History
from ontogeny._schema.profile import Diagnosed, Event, RunResult, Severity
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits
from ontogeny._views.words import change, moment

_REMEDIES = {
    "forgetting": "Mix such data into training, lower the learning rate, or keep an earlier checkpoint.",
    "overfitting": "Give it more data or less weight in the mixture, or keep an earlier checkpoint.",
}
_ON_ALL_ROWS = (
    "The training rows got worse too. Keep an earlier checkpoint. Next time lower the learning rate or let "
    "it decay, and check whether the training data changed on the way."
)
_AGAINST_THE_LOSS = (
    "That score got worse on the training rows too, while their loss fell. Keep an earlier checkpoint, or "
    "train with a loss that is closer to the metric."
)


def worsening_findings(
    history: History, splits: Splits, events: list[Event], followed: list[Followed], run: RunResult
) -> Iterator[Diagnosed]:
    curves, overfitting = {each.watched.name: each for each in followed}, run.overfitting
    for event in (each for each in events if each.kind in LOSSES):
        code, curve = "overfitting" if event.kind == "overfitted" else "forgetting", curves[event.curve]
        if (code, event.curve) == ("overfitting", "test") and overfitting.verdict is not None:
            continue  # The question has judged it, with a temperature.
        if code == "overfitting" and overfitting.verdict == "harmful" and curve.watched.label is not None:
            continue  # The whole model overfitted, and a class is only where it shows.
        severity: Severity = "problem"
        remedy = _REMEDIES[code]
        is_miscalibrated = (code, overfitting.verdict) == ("overfitting", "overconfident") or (
            (event.curve, overfitting.verdict) == ("test", "underconfident")
        )
        # Another objective, such as label smoothing, does not explain why one kind of text got worse.
        is_dropped = bool(splits.used.vocabulary) and code == "forgetting" and event.curve != "test"
        is_explained = is_miscalibrated or (overfitting.objective_differs and not is_dropped)
        if event.curve == "role=prompt":
            severity, remedy = "note", "That is usual where prompts are not trained on."
        elif curve.watched.family == "tokens":
            severity, remedy = (
                "note",
                "Look at such tokens if they matter to you. The loss as a whole did not clearly rise.",
            )
        elif curve.trained and not curve.metric.is_share and is_explained:
            severity = "caution"
        best = [each or 0 for each in history.steps].index(round(event.step))
        if (code, event.curve) == ("forgetting", "test") and curve.trained:
            remedy = _ON_ALL_ROWS
            if (losses := curve.trained.course(LOSS).levels)[-1] < losses[best]:
                severity, remedy = "caution", _AGAINST_THE_LOSS
        subject = "the held-out data" if event.curve == "test" else event.curve
        told = (
            f"after {moment(event.step)}: "
            f"{change(curve.metric, curve.held_out.course(curve.metric), best, subject='its')}"
        )
        message = f"The model {'overfitted' if code == 'overfitting' else 'got worse on'} {subject} {told}."
        yield history.finding(code, severity, best, message, remedy, event.curve)
