"""How the context question is shown."""

from ontogeny._questions.context.schema import ContextAnswer
from ontogeny._questions.question import QuestionView
from ontogeny._schema.base import Series
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._views.checkpoints import curve, last_index, timeline
from ontogeny._views.sections import Folded, Fragment, Part, Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import counted, number, with_interval

_METHOD = (
    "A fifth of the context's tokens are redrawn from the tokens' frequencies, and then all of them. What "
    "joins the target with many tokens is lost sooner than what joins it with one, so the two falls give an "
    "order. It is a mean over all that the model uses, weighted by its evidence, and redrawn rows are unlike "
    "real ones."
)
_COPIES = 1.0


def sentences(result: Profile) -> list[str]:
    run = result.runs[0]
    if not (answer := run.context).effective_order:
        return []
    last = last_index(run)
    if answer.effective_order[last] is None:
        return ["Its predictions do not clearly rest on the context."]
    order = with_interval(answer.effective_order[last], answer.effective_order_interval[last], 1)
    copies = ", and it copies from its context" * bool(answer.copying and answer.copying[last] >= _COPIES)
    return [f"By the end, {order} tokens act together in a prediction, the predicted one included{copies}."]


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    if not (answer := run.context).effective_order:
        return []
    order = [curve(run, "Effective order", answer.effective_order, 2, band=answer.effective_order_interval)]
    learned = tuple(
        (each.learned_at, f"order {each.order}")
        for each in run.order.clones
        if each.learned_at and each.order > 1
    )
    caption = "It is 2 for a model that uses single earlier tokens, at any distance."
    if learned:
        caption += (
            " Dashed lines mark where the clones find an order learned. They ask whether the model has half "
            "of what that order adds; this asks about the mean of all that it uses, so it passes an order "
            "later."
        )
    reach = [
        curve(run, counted(each.tokens, "token"), each.loss, tint)
        for tint, each in enumerate(answer.reach, start=1)
    ]
    gaps = "The same targets, after at most so many tokens. Each gap is what the further ones add."
    repeat = "The loss on a run of random tokens, minus the loss on its repeat."
    further = [
        timeline(run, "reach", "How far back it looks", gaps, "Loss (nats)", reach) or _reach(run),
        timeline(run, "copying", "Copying", repeat, "Nats", [curve(run, "Copying", answer.copying, 3)]),
    ]
    title = "How many tokens act together"
    parts: list[Part | None] = [
        " ".join(sentences(result)),
        timeline(run, "effective-order", title, caption, "Effective order", order, marks=learned),
        Fragment("_questions/context/passages.html") if answer.examples else None,
        Folded("How far back it looks, and whether it copies", further),
    ]
    return [Section("How does it use its context?", parts, _METHOD)]


def _reach(run: RunResult) -> Grid | None:
    rows = [[counted(each.tokens, "token"), number(each.loss[last_index(run)])] for each in run.context.reach]
    notes = [
        f"It gains {number(each)} nats on a run of random tokens that is repeated."
        for each in run.context.copying[last_index(run) :][:1]
    ]
    columns = [Column("Context of at most"), Column("Loss", "diagnostic")]
    return Grid("How far back it looks", columns, rows, notes) if rows else None


def logged(answer: ContextAnswer) -> dict[str, Series]:
    return {"effective_order": answer.effective_order, "copying": answer.copying}


VIEW = QuestionView(sentences, sections, logged=logged)
