"""How two experiments are compared."""

from ontogeny._profiler.schema import Comparison, Difference, ProfileResult
from ontogeny._questions.registry import QUESTIONS
from ontogeny._views.checkpoints import curve, timeline
from ontogeny._views.sections import Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import capital, figures, sentence, series, spanned

_NAMES = {
    "test_loss": "last held-out loss",
    "test_error": "last held-out error",
    "train_loss": "last training loss",
    "train_error": "last training error",
    "probe_score": "best probe score",
}
_ONE_SEED = (
    "With only one run on a side, a difference may be due to the seed alone. Give several seeds of each to"
    " rule that out."
)


def sentences(result: ProfileResult) -> list[str]:
    comparison = result.summary.against
    if comparison is None:
        return []
    other = series([run.name for run in result.against])
    clear = [
        _told(each, result)
        for each in comparison.differences
        if each.clear and not each.quantity.startswith("share")
    ]
    told = sentence(f"compared with {other}, {series(clear) or 'no difference is statistically significant'}")
    return [told] if comparison.covers_seeds or not clear else [told, _ONE_SEED]


def _name(difference: Difference, result: ProfileResult) -> str:
    named = (each.view.quantity_name(difference.quantity, result) for each in QUESTIONS)
    return next(filter(None, named), _NAMES.get(difference.quantity, difference.quantity))


def _told(difference: Difference, result: ProfileResult) -> str:
    own, other = figures(difference.own), figures(difference.other)
    if difference.quantity.startswith("learned_at"):
        return f"the {_name(difference, result)} is {own} instead of {other}"
    change = spanned(difference.mean, difference.interval)
    return f"the {_name(difference, result)} is {own} instead of {other} (a change of {change})"


def grid(result: ProfileResult, comparison: Comparison) -> Grid:
    columns = [
        Column("Quantity"),
        Column("This", "diagnostic"),
        Column("Other", "diagnostic"),
        Column("Difference", "estimate"),
        Column("Significant"),
    ]
    rows = [
        [
            capital(_name(each, result)),
            figures(each.own),
            figures(each.other),
            "× " * each.quantity.startswith("learned_at") + spanned(each.mean, each.interval),
            "yes" if each.clear else "no",
        ]
        for each in comparison.differences
    ]
    return Grid("Paired differences", columns, rows, [] if comparison.covers_seeds else [_ONE_SEED])


def section(result: ProfileResult) -> Section | None:
    if result.summary.against is None:
        return None
    lines = []
    for label, tint, side in (("This experiment", 2, result.runs), ("The other", 5, result.against)):
        for place, run in enumerate(side):
            losses = [
                each.train_loss if each.test_loss is None else each.test_loss for each in run.checkpoints
            ]
            lines.append(curve(run, "" if place else label, tuple(losses), tint))
    title = "Both experiments on the same rows"
    picture = timeline(result.runs[0], "against", title, "Each line is a run.", "Loss", lines)
    method = (
        "Both experiments are scored on the same rows. The intervals allow for the choice of rows and, where"
        " an experiment has several runs, for the seed."
    )
    return Section(
        "Comparison with the other experiment", [picture, grid(result, result.summary.against)], method
    )
