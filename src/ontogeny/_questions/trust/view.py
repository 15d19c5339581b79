"""How the trust question is shown."""

from ontogeny._questions.question import QuestionView
from ontogeny._schema.profile import Profile
from ontogeny._stats.copies import CONTEXT_LENGTHS
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.scores import METHOD, bounds_grid, headline, is_leaky, score_grid
from ontogeny._views.sections import Folded, Part, Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import cannot_tell, estimate, in_percent, moment, percent


def sentences(result: Profile) -> list[str]:
    run = result.runs[0]
    if run.trust.interval is None:
        return (
            []
            if run.trust.status == "skipped"
            else cannot_tell(run.trust, "how precise the held-out score is")
        )
    # The headline has the loss if that is the metric, and the diagnosis has the leaks.
    told = headline(run.trust, least_leak=1 if run.curves else 0.01)
    return told[1:] if run.keep and run.keep.metric == "loss" else told


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer = run.trust
    if answer.interval is None:
        return []
    at = "" if answer.step is None else f"These figures are for {moment(answer.step)}."
    error = f"The error rate ({description_of(result.task).errors}) is {in_percent(answer.error)}."
    if not result.data.has_logits:
        error = f"The mean absolute error is {estimate(answer.error)}." if answer.error else ""
    partly = "Only part of the training data was searched for copies." * any(
        not leak.searched_all for leak in answer.leaks
    )
    rows = [[_lengths(each.length), percent(each.share), estimate(each)] for each in answer.contexts]
    columns = [
        Column("Longest context seen in training"),
        Column("Share of tokens", "diagnostic"),
        Column("Loss", "estimate"),
    ]
    note = (
        "Each token is grouped by how many of the tokens before it also occur together in the training data."
        " A low loss after long matches may be memorisation, or just easy text."
    )
    tables = [
        score_grid(answer),
        Grid("Loss by overlap with the training data", columns, rows, [note]) if rows else None,
        None
        if is_leaky(result)
        else bounds_grid(answer, "Upper bounds on the error rate, at 95% confidence"),
    ]
    parts: list[Part] = [
        " ".join([at, *headline(answer), error, partly]),
        Folded("Rows, bounds and assumptions", tables),
    ]
    return [Section("How reliable is the held-out score?", parts, METHOD, explains=("leakage test",))]


def _lengths(least: int) -> str:
    longer = [length for length in CONTEXT_LENGTHS if length > least]
    if least < 2:
        return "1 token" if least else "none"
    return f"{least} to {longer[0] - 1} tokens" if longer else f"{least} tokens or more"


VIEW = QuestionView(sentences, sections)
