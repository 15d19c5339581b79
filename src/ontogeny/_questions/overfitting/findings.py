"""What the verdict on overfitting and the label audit add to the diagnosis."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ontogeny._questions.history import TEST, TRAIN, History, trained_course
from ontogeny._questions.overfitting.audit_words import advice, verdict
from ontogeny._questions.overfitting.schema import PREFIXES, OverfittingAnswer
from ontogeny._runtime.notes import warn
from ontogeny._schema.profile import Diagnosed
from ontogeny._stats.course import WOBBLES, Course
from ontogeny._stats.metrics import LOSS
from ontogeny._views.words import change, in_percent, moment

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan

_NEXT_TIME = "Next time stop earlier, regularise more, or add data."


def findings(history: History, plan: "OverfittingPlan", answer: OverfittingAnswer) -> Iterator[Diagnosed]:
    """Each names the checkpoint that `keep` does, if that is not the last."""
    splits, metric = plan.splits, plan.splits.metric
    if answer.objective_differs:
        message = (
            f"{history.name}: training seems to have lowered another objective than the plain loss, such as "
            "one with class weights. A high or rising loss is then no sign of overfitting."
        )
        warn("objective_differs", message)
    scores = trained_course(history, splits, metric)
    worse = len(history) - 1 not in scores.ties(splits.size(metric, scores.levels.min()))
    if answer.verdict in ("none", "harmless") or (answer.verdict is None and not worse):
        return
    only_loss = metric is LOSS or not worse
    if answer.verdict == "overconfident" and only_loss:
        yield _miscalibration(history, plan, answer, keeps_last=not worse)
        return
    since = scores.best() if worse else history.steps.index(answer.best_step)
    trained = history.course(TRAIN, metric if answer.objective_differs else LOSS, plan.train.structure)
    if since < scores.first or trained.levels[-1] > trained.levels[since]:
        return  # What is worse on the training rows too was not overfitted.
    if answer.verdict == "underconfident" and only_loss:
        yield _miscalibration(history, plan, answer, keeps_last=not worse)
    elif worse or scores.rises(since, -1) or not splits.task.classifies:
        if not history.course(TRAIN, metric, plan.train.structure).follows(scores, since):
            yield _harm(history, plan, scores, since, confirmed=answer.verdict == "harmful")
    else:
        at = moment(history.steps[since])
        message = (
            f"Overfitting set in after {at}, though the {metric.title} is not clearly worse: "
            f"{change(LOSS, history.course(TEST, LOSS, splits.structure), since)}."
        )
        remedy = f"If you use its probabilities, take the checkpoint of {at}. {_NEXT_TIME}"
        yield history.finding("overfitting", "caution", since, message, remedy)


def label_findings(history: History, answer: OverfittingAnswer) -> Iterator[Diagnosed]:
    """Wrong held-out labels are a reason to trust a like estimate for the training ones."""
    sides = {side: answer.audited(side) for side in PREFIXES}
    seen, held_out = answer.noise_rate, answer.test_noise_rate
    for side, audited in sides.items():
        if audited.is_noisy:
            message = verdict(audited, side)
        elif sides["test"].is_noisy and seen and held_out and seen.mean >= held_out.interval[0]:
            message = f"Like the held-out labels, {in_percent(seen)} of the training ones look wrong."
        else:
            continue
        yield history.finding("label_noise", "caution", None, message, advice(audited, side), side)


def _harm(
    history: History, plan: "OverfittingPlan", scores: Course, since: int, *, confirmed: bool
) -> Diagnosed:
    metric, at = plan.splits.metric, moment(history.steps[since])
    trained = history.course(TRAIN, metric, plan.train.structure)
    size = plan.splits.size(metric, scores.levels[since])
    # The optimiser's noise hits the training rows too, so it is ruled out where they clearly gained.
    least = size if trained.rises(-1, since, size) else max(size, WOBBLES * scores.wobble())
    harmful = confirmed and scores.rises(since, -1, least)
    message = (
        f"Overfitting {'did harm' if harmful else 'set in'} after {at}: "
        f"{change(metric, scores, since)}, while {change(metric, trained, since, subject='the training')}."
    )
    remedy = f"For this task, use the checkpoint of {at}. {_NEXT_TIME}"
    return history.finding("overfitting", "problem" if harmful else "caution", since, message, remedy)


def _miscalibration(
    history: History, plan: "OverfittingPlan", answer: OverfittingAnswer, *, keeps_last: bool
) -> Diagnosed:
    losses = history.course(TEST, LOSS, plan.splits.structure)
    best, kept = losses.best(), trained_course(history, plan.splits, plan.splits.metric).best()
    message = (
        f"The model grew {answer.verdict} after {moment(history.steps[best])}: {change(LOSS, losses, best)}, "
        "though its choices are not clearly worse."
    )
    earlier = f"Use the checkpoint of {moment(history.steps[kept])}, or"
    start = "If you use its probabilities," if keeps_last else earlier
    remedy = f"{start} divide the last checkpoint's logits by {answer.temperature:.2f}."
    return history.finding("overfitting", "caution", best, message, remedy)
