"""How the trust question is shown."""

from ontogeny._questions.question import QuestionView
from ontogeny._schema.profile import Profile
from ontogeny._stats.copies import CONTEXT_LENGTHS
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.scores import METHOD, bounds_grid, headline, score_grid
from ontogeny._views.sections import Folded, Part, Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import cannot_tell, estimate, in_percent, moment, percent


def sentences(result: Profile) -> list[str]:
    run = result.runs[0]
    if run.trust.interval is None:
        return (
            [] if run.trust.status == "skipped" else cannot_tell(run.trust, "how sure the held-out loss is")
        )
    # The headline has the loss if that is the metric, and the diagnosis has the leaks.
    told = headline(run.trust, least_leak=1 if run.curves else 0.01)
    return told[1:] if run.keep and run.keep.metric == "loss" else told


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer = run.trust
    if answer.interval is None:
        return []
    at = "" if answer.step is None else f"This is for {moment(answer.step)}."
    error = (
        f"The error rate is {in_percent(answer.error)}, as the share of {description_of(result.task).errors}."
    )
    if not result.data.has_logits:
        error = f"The mean absolute error is {estimate(answer.error)}." if answer.error else ""
    partly = "Only a part of the training data was searched." * any(
        not leak.searched_all for leak in answer.leaks
    )
    rows = [[_lengths(each.length), percent(each.share), estimate(each)] for each in answer.contexts]
    columns = [
        Column("Longest context seen in training"),
        Column("Targets", "diagnostic"),
        Column("Loss", "estimate"),
    ]
    note = "A low loss after long known contexts may be memory, or merely easy text."
    tables = [
        score_grid(answer),
        Grid("Loss by familiar context", columns, rows, [note]) if rows else None,
        bounds_grid(answer, "Bounds on the error rate, each with probability 95%"),
    ]
    parts: list[Part] = [
        " ".join([at, *headline(answer), error, partly]),
        Folded("Rows, bounds and assumptions", tables),
    ]
    return [Section("How far can the held-out number be trusted?", parts, METHOD, explains=("leakage test",))]


def _lengths(least: int) -> str:
    longer = [length for length in CONTEXT_LENGTHS if length > least]
    if least < 2:
        return "1 token" if least else "none"
    return f"{least} to {longer[0] - 1} tokens" if longer else f"{least} tokens or more"


VIEW = QuestionView(sentences, sections)
