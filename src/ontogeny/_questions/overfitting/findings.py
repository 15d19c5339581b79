"""What the verdict on overfitting adds to the diagnosis."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ontogeny._questions.history import REAL, SEEN, History
from ontogeny._questions.overfitting.schema import OverfittingAnswer
from ontogeny._runtime.notes import warn
from ontogeny._schema.profile import Diagnosed
from ontogeny._stats.course import WOBBLES
from ontogeny._stats.metrics import LOSS
from ontogeny._views.words import change, step

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan

_REMEDY = "Use the recommended checkpoint. Next time stop earlier, regularise more, or add data."


def findings(history: History, plan: "OverfittingPlan", answer: OverfittingAnswer) -> Iterator[Diagnosed]:
    splits = plan.splits
    losses, trained = (
        history.course(REAL, LOSS, splits.structure),
        history.course(SEEN, LOSS, plan.seen.structure),
    )
    if answer.objective_differs:
        message = (
            f"{history.name}: the loss on the training rows rose while the model got no worse, so it was "
            "trained on another objective, such as one with class weights."
        )
        warn("objective_differs", f"{message} That rise is not overfitting.")
    if answer.verdict == "overconfident":
        best = losses.best()
        message = (
            f"The model grew overconfident after step {step(history.steps[best])}: "
            f"{change(LOSS, losses, best)}, though its choices are no worse."
        )
        remedy = (
            f"If you use its probabilities, divide the last checkpoint's logits by {answer.temperature:.2f}."
        )
        yield history.finding("overfitting", "caution", best, message, remedy)
    if answer.verdict != "harmful":
        return
    best = history.steps.index(answer.best_step)
    if not answer.objective_differs and trained.rises(best, -1):
        return  # What is worse on the training rows too was not overfitted.
    scores = history.course(REAL, splits.metric, splits.structure)
    in_metric = scores.rises(best, -1)
    metric, course = (splits.metric, scores) if in_metric else (LOSS, losses)
    rise, size = course.levels[-1] - course.levels[best], splits.size(metric, course.levels[best])
    harmful = rise > max(size, WOBBLES * course.wobble()) and scores.levels[-1] > scores.levels[best]
    message = (
        f"Overfitting {'did harm' if harmful else 'set in'} after step {step(answer.best_step)}: "
        f"{change(metric, course, best)}, while the training loss did not rise."
    )
    yield history.finding("overfitting", "problem" if harmful else "caution", best, message, _REMEDY)
