"""How the overfitting question is shown."""

from ontogeny._questions.overfitting.audit_view import audit_section, hardest
from ontogeny._questions.overfitting.schema import OverfittingAnswer
from ontogeny._questions.question import QuestionView
from ontogeny._schema.base import Series
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.checkpoints import curve, timeline
from ontogeny._views.sections import Folded, Part, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import cannot_tell, estimate, in_percent, moment, number, sentence

_METHOD = (
    "Half of the held-out rows pick the best earlier checkpoint, and fit a temperature to each checkpoint"
    " (calibration). The other half compare that checkpoint with the last one, row by row. Overfitting is"
    " harmful if the error, or the loss after calibration, is significantly higher at the last"
    " checkpoint. The figures here use only that second half, so they can differ from the curves."
)

_SUSPECT: dict[str, type] = {
    "row": int,
    "id": str,
    "label": str,
    "suggested": str,
    "mean_loss": float,
    "last_loss": float,
    "memorised": bool,
    "fitted_at": int,
    "forgotten": int,
    "text": str,
    "chance": float,
}


def sentences(result: Profile) -> list[str]:
    """Return what was measured. Only the diagnosis calls it overfitting, so that the two cannot disagree."""
    run = result.runs[0]
    answer = run.overfitting
    found = {
        each.subject: each for each in result.diagnosis if (each.code, each.run) == ("overfitting", run.name)
    }
    if answer.verdict is None:
        subject = "how much harm overfitting did" if found else "whether overfitting did harm"
        return [] if answer.status == "skipped" else cannot_tell(answer, subject)
    if answer.verdict == "harmful":
        told = f"At the last checkpoint, {_harm(answer, result.task)}."
        if "test" in found and found["test"].severity == "problem":
            return [f"Overfitting did harm. {told}"]
        return [told + _on_training_rows(run) * ("test" not in found)]
    if run.baseline and run.baseline.beaten is False:
        return ["The model is no better than the baseline, so overfitting cannot be judged."]
    if answer.objective_differs:
        return [
            "Training seems to have used a different loss, so a high or rising held-out loss is not a sign of"
            " overfitting."
        ]
    last = [each.step for each in run.checkpoints if each.status == "ok"][-1]
    is_best = not (run.keep and run.keep.ties) or last in run.keep.ties
    if answer.verdict in ("overconfident", "underconfident"):
        state = (
            "The model became {}, but its predictions are no worse"
            if is_best
            else "The last checkpoint is {}"
        )
        return [
            f"{state.format(answer.verdict)}. To calibrate it, divide its logits by"
            f" {number(answer.temperature)}."
        ]
    gap = {
        "none": "training and held-out loss are close",
        "harmless": "training loss is lower than held-out loss",
    }[answer.verdict]
    if found:  # It is in the training log, or in one group.
        return [f"Over all held-out rows of the last checkpoint, {gap}."]
    if answer.verdict == "none":
        return [f"There is no sign of overfitting: {gap}."]
    harmless = (
        "no earlier checkpoint is significantly better" if is_best else "that gap did no significant harm"
    )
    return [sentence(f"{gap}, but {harmless}")]


def _harm(answer: OverfittingAnswer, task: str | None) -> str:
    """Return the cost by which `best_step` was chosen. The others may be against other checkpoints."""
    than = f"than at {moment(answer.best_step)}"
    if answer.metric_cost and answer.metric_cost.interval[0] > 0:
        return f"the held-out score is {in_percent(answer.metric_cost, ' points')} lower {than}"
    in_loss = answer.tempered_cost and answer.tempered_cost.interval[0] > 0 and not answer.objective_differs
    if description_of(task).has_absolute_error:
        kind, cost = ("squared", answer.tempered_cost) if in_loss else ("absolute", answer.error_cost)
        return f"the held-out mean {kind} error is {estimate(cost)} higher {than}"
    if not description_of(task).errors:
        return f"the held-out loss is {estimate(answer.loss_cost)} higher {than}"
    if in_loss:
        return (
            f"the held-out loss is {estimate(answer.tempered_cost)} nats higher {than}, also after"
            " calibration"
        )
    return f"the held-out error rate is {in_percent(answer.error_cost, ' points')} higher {than}"


def _on_training_rows(run: RunResult) -> str:
    """Return why a held-out score that got worse is not overfitting, if the training rows show that."""
    answer, scored = run.overfitting, {each.step: each for each in run.checkpoints if each.status == "ok"}
    last, best = list(scored.values())[-1], scored[answer.best_step]
    rise = {
        name: (getattr(last, name) or 0) - (getattr(best, name) or 0)
        for name in ("train_loss", "train_error", "test_error")
    }
    if rise["train_loss"] > 0 and not answer.objective_differs:
        return " The training loss rose too, so the cause is not overfitting."
    if rise["train_error"] > rise["test_error"] / 2 > 0 and not answer.metric_cost:
        return " The training error rose too, so the cause is not overfitting."
    return ""


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer, regression = run.overfitting, not result.data.has_logits
    if answer.gap is None and not answer.suspects:
        return []
    means = {
        name: tuple(getattr(each, name) if each.status == "ok" else None for each in run.checkpoints)
        for name in ("train_loss", "test_loss", "train_error", "test_error")
    }
    marks = (
        ((run.keep.step or 0, "keep"),)
        if answer.verdict == "harmful" and run.keep and run.keep.usable
        else ()
    )
    losses = [curve(run, "Training", means["train_loss"], -1), curve(run, "Held-out", means["test_loss"], 0)]
    losses.append(curve(run, "Held-out, after calibration", answer.tempered_loss, 5, "dashed"))
    errors = [
        curve(run, "Training", means["train_error"], -1),
        curve(run, "Held-out", means["test_error"], 0),
    ]
    loss_name = description_of(result.task).loss or f"Loss ({result.unit})"
    title, counts = "Training and held-out error", f"The share of {description_of(result.task).errors}."
    wrong = timeline(run, "error", title, counts, "Error rate", errors, marks=marks, percent=True)
    caption = (
        "A gap between the curves does no harm by itself. It is harmful if the held-out curve rises again"
        + ("." if regression else ", even after calibration (dividing the logits by a temperature).")
    )
    audited = description_of(result.task).audits_labels
    parts: list[Part | None] = [
        " ".join(sentences(result)) or f"Overfitting could not be judged. {answer.reason} {answer.remedy}",
        timeline(run, "loss", "Training and held-out loss", caption, loss_name, losses, marks=marks),
        Folded("The numbers behind this", [_grid(answer, regression), None if regression else wrong]),
        None if audited else hardest(result),
    ]
    harm = Section(
        "Did overfitting do harm?", parts, _METHOD if answer.gap else "", explains=("overfitting test",)
    )
    return [harm, audit_section(result)] if audited else [harm]


def logged(answer: OverfittingAnswer) -> dict[str, Series]:
    return {"tempered_loss": answer.tempered_loss}


def records(result: Profile) -> dict[str, Records]:
    runs = (*result.runs, *result.against)
    rows = [
        (run.name, *(getattr(each, name) for name in _SUSPECT))
        for run in runs
        for each in run.overfitting.suspects
    ]
    return {"suspects": Records({"run": str, **_SUSPECT}, rows)}


def _grid(answer: OverfittingAnswer, regression: bool) -> Grid | None:
    rows = [
        ("Held-out minus training loss, at the last checkpoint", answer.gap),
        ("Rise in held-out loss since the best earlier checkpoint", answer.loss_cost),
        ("The same, after calibration", None if regression else answer.tempered_cost),
        (f"Rise in held-out {'absolute error' if regression else 'error rate'}", answer.error_cost),
        ("Fall in the metric that checkpoints are ranked by", answer.metric_cost),
    ]
    notes = (
        [f"The temperature that calibrates the last checkpoint is {number(answer.temperature)}."]
        if answer.temperature
        else []
    )
    cells = [[name, estimate(value)] for name, value in rows if value is not None]
    return Grid("", [Column("Quantity"), Column("Value", "estimate")], cells, notes) if cells else None


VIEW = QuestionView(sentences, sections, records=records, logged=logged)
