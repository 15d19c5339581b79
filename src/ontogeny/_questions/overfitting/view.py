"""How the overfitting question is shown."""

from ontogeny._questions.overfitting.audit_view import audit_section, hardest
from ontogeny._questions.overfitting.schema import OverfittingAnswer
from ontogeny._questions.question import QuestionView
from ontogeny._schema.base import Series
from ontogeny._schema.profile import Profile
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.checkpoints import curve, timeline
from ontogeny._views.sections import Folded, Part, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import cannot_tell, estimate, figures, in_percent, moment, number

_METHOD = (
    "Half of the held-out rows choose the best earlier checkpoint and each temperature. The other half "
    "compare it with the last one, row by row. Harm is a clear rise in error, or in the loss after the "
    "temperature."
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
    run = result.runs[0]
    answer = run.overfitting
    if answer.verdict is None:
        return [] if answer.status == "skipped" else cannot_tell(answer, "whether overfitting did harm")
    if answer.verdict == "harmful":
        scored = {each.step: each for each in run.checkpoints if each.status == "ok"}
        rise = {
            name: (getattr(list(scored.values())[-1], name) or 0)
            - (getattr(scored[answer.best_step], name) or 0)
            for name in ("train_loss", "train_error", "test_error")
        }
        harm = f"going on past {moment(answer.best_step)} {_harm(answer, result.task)}"
        if run.keep and run.keep.step != answer.best_step:
            harm = f"against {moment(answer.best_step)}, which half of the held-out rows chose, going on "
            harm += _harm(answer, result.task)
        if rise["train_loss"] > 0 and not answer.objective_differs:
            return [f"Training did harm: {harm}. The training loss rose too, so that is not overfitting."]
        if rise["train_error"] > rise["test_error"] / 2 > 0 and not answer.metric_cost:
            return [f"Training did harm: {harm}. The training error rose too, so that is not overfitting."]
        return [f"Overfitting did harm: {harm}."]
    if run.baseline and run.baseline.beaten is False:
        return ["A model that has learned nothing has nothing to lose by overfitting."]
    if answer.objective_differs:
        return ["Training lowered another objective, so a high or rising loss is no sign of overfitting."]
    last = [each.step for each in run.checkpoints if each.status == "ok"][-1]
    is_best = not (run.keep and run.keep.ties) or last in run.keep.ties
    if answer.verdict in ("overconfident", "underconfident"):
        state = "The model became {} but no worse" if is_best else "The last checkpoint is {}"
        mend = f"dividing its logits by {number(answer.temperature)} mends its held-out loss"
        return [f"{state.format(answer.verdict)}: {mend}."]
    return [
        {
            "none": "The model has not overfitted: training and held-out loss are close.",
            "harmless": (
                "Overfitting is harmless: training loss is clearly lower than held-out loss, but no earlier "
                "checkpoint is better."
                if is_best
                else "Training loss is clearly lower than held-out loss, but that gap did no clear harm."
            ),
        }[answer.verdict]
    ]


def _harm(answer: OverfittingAnswer, task: str | None) -> str:
    """The cost by which `best_step` was chosen: the others may be against other checkpoints."""
    if answer.metric_cost and answer.metric_cost.interval[0] > 0:
        return f"lowered its score by {in_percent(answer.metric_cost, ' points')}"
    in_loss = answer.tempered_cost and answer.tempered_cost.interval[0] > 0 and not answer.objective_differs
    if description_of(task).has_absolute_error:
        kind, cost = ("squared", answer.tempered_cost) if in_loss else ("absolute", answer.error_cost)
        return f"raised the {kind} error by {estimate(cost)}"
    if not description_of(task).errors:
        return f"raised the loss by {estimate(answer.loss_cost)}"
    if in_loss:
        return f"raised the loss by {estimate(answer.tempered_cost)} nats, even at the best temperature"
    return f"raised the error rate by {in_percent(answer.error_cost, ' points')}"


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer, regression = run.overfitting, not result.data.has_logits
    if answer.gap is None and not answer.suspects:
        return []
    means = {
        name: tuple(getattr(each, name) if each.status == "ok" else None for each in run.checkpoints)
        for name in ("train_loss", "test_loss", "train_error", "test_error")
    }
    marks = ((answer.best_step or 0, "best"),) if answer.verdict == "harmful" else ()
    losses = [curve(run, "Training", means["train_loss"], -1), curve(run, "Held-out", means["test_loss"], 0)]
    losses.append(curve(run, "Held-out, at its best temperature", answer.tempered_loss, 5, "dashed"))
    errors = [
        curve(run, "Training", means["train_error"], -1),
        curve(run, "Held-out", means["test_error"], 0),
    ]
    loss_name = description_of(result.task).loss or f"Loss ({result.unit})"
    title, counts = "Training and held-out error", f"The share of {description_of(result.task).errors}."
    wrong = timeline(run, "error", title, counts, "Error rate", errors, marks=marks, percent=True)
    caption = "A gap is not harm. Harm is a held-out curve that rises again" + (
        "." if regression else ", and that no temperature (a divisor of the logits) brings down."
    )
    audited = description_of(result.task).audits_labels
    parts: list[Part | None] = [
        " ".join(sentences(result)) or f"There is no verdict. {answer.reason} {answer.remedy}",
        timeline(run, "loss", "Training and held-out loss", caption, loss_name, losses, marks=marks),
        Folded("The costs in numbers", [_grid(answer, regression), None if regression else wrong]),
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
        ("Cost of training on, in held-out loss", answer.loss_cost),
        ("Cost in loss at the best temperature", None if regression else answer.tempered_cost),
        (f"Cost in {'absolute error' if regression else 'error rate'}", answer.error_cost),
        ("Cost in the metric that decides what to keep", answer.metric_cost),
    ]
    notes = (
        [f"The last checkpoint's best temperature is {number(answer.temperature)}."]
        if answer.temperature
        else []
    )
    if answer.signal_to_noise is not None:
        notes.append(f"For context only, N·SNR² from the class moments is {figures(answer.signal_to_noise)}.")
    cells = [[name, estimate(value)] for name, value in rows if value is not None]
    return Grid("", [Column("Quantity"), Column("Value", "estimate")], cells, notes) if cells else None


VIEW = QuestionView(sentences, sections, records=records, logged=logged)
