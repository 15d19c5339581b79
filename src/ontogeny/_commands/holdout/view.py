"""How the result of `holdout` is shown."""

from functools import partial

from ontogeny._commands.baseline import (
    beside_baseline,
)
from ontogeny._commands.holdout.schema import HoldoutAnswer, HoldoutResult, PairedDifference
from ontogeny._schema.chart import Chart, line
from ontogeny._views.plots import draw_intervals
from ontogeny._views.scores import METHOD, bounds_grid, headline, metric_name, score_grid
from ontogeny._views.sections import Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import cannot_tell, estimate, figures, sentence, spanned


def sentences(result: HoldoutResult) -> list[str]:
    answer = result.holdout
    subject = f"The held-out {metric_name(answer)}"
    if answer.difference is not None:
        subject += f" of {answer.models[0].column}"
    if answer.interval is not None:
        told = [f"{subject} is {spanned(answer.mean, answer.interval)}.", *headline(answer)[1:]]
    elif answer.difference is not None:
        told = [f"{subject} is {figures(answer.mean, 4)} on every row."]
    else:
        told = [f"{subject} is {figures(answer.mean, 4)}.", *cannot_tell(answer, "how sure it is")]
    if answer.difference is None:
        return beside_baseline(told, answer.baseline, "The model", at=1, measure=metric_name(answer))
    if len(weak := [model.column for model in answer.models if model.beats_baseline is False]) == 1:
        told.insert(1, f"{weak[0]} does not clearly beat that.")
    told.insert(0, _comparison(answer, answer.difference))
    return beside_baseline(told, answer.baseline, "Even the better model", at=2, measure=metric_name(answer))


def _comparison(answer: HoldoutAnswer, difference: PairedDifference) -> str:
    (first, second), (low, high) = (model.column for model in answer.models), difference.interval
    amount = f"{first} minus {second} is {estimate(difference)}"
    if (difference.mean > 0) != (answer.metric == "auc"):
        first, second = second, first
    verdict = "is better than" if low > 0 or high < 0 else "cannot be told from"
    doubt = "" if difference.reliable else ", on an interval that is not reliable"
    return f"{first} {verdict} {second}: {amount}{doubt}."


def facts(result: HoldoutResult) -> str:
    return f"{result.holdout.rows:,} rows. Every {result.holdout.weighs[:-1]} weighs the same."


def grids(result: HoldoutResult) -> list[Grid]:
    answer = result.holdout
    shown = [] if answer.interval is None else [score_grid(answer)]
    if needed := answer.rows_needed:
        grouped = " in groups of the present size" * bool(answer.groups)
        note = f"An interval {figures(needed.width)} wide needs about {needed.rows:,} rows{grouped}."
        if needed.for_guarantee:
            note += f" A certificate within that of the mean needs {needed.for_guarantee:,}."
        shown[0].notes.append(note)
    if answer.difference:
        rows = [[model.column, estimate(model)] for model in answer.models]
        rows.append(["Paired difference", estimate(answer.difference)])
        shown.append(Grid("The two models", [Column("Model"), Column(_axis(answer), "estimate")], rows, []))
    return shown


def sections(result: HoldoutResult) -> list[Section]:
    answer = result.holdout
    guarantees = bounds_grid(answer, "") or (
        "There is none for an AUC."
        if answer.metric == "auc"
        else "A guarantee needs a loss with a known limit. Set one with --loss-cap."
    )
    return [
        Section("The score", [_intervals(answer), *grids(result)], METHOD),
        Section("How the rows hang together", [_trace(answer), _mixing(answer)]),
        Section(
            "Guarantees", [guarantees], "Each bound holds with probability 95%, if what it rests on is true."
        ),
    ]


def records(result: HoldoutResult) -> dict[str, Records]:
    rows = [(model.column, model.mean, *model.interval) for model in result.holdout.models]
    return {"models": Records({"column": str, "mean": float, "low": float, "high": float}, rows)}


def _intervals(answer: HoldoutAnswer) -> Picture | None:
    if not answer.models or answer.mean is None:
        return None
    rows = [
        (model.column, model.mean, model.interval, 2 + place) for place, model in enumerate(answer.models)
    ]
    caption = "The ring is the mean."
    if answer.structure != "independent" and answer.naive_interval:
        rows.insert(1, ("if rows were independent", answer.mean, answer.naive_interval, -1))
        caption += " Grey is the usual interval, which ignores how the rows hang together."
    rows += [
        ("without the leak", leak.without.mean, leak.without.interval, 5)
        for leak in answer.leaks
        if leak.without
    ]
    baseline = answer.baseline.score if answer.baseline else None
    caption += " The dashed line is the baseline." * (baseline is not None)
    return Picture("interval", "Intervals", caption, partial(draw_intervals, rows, _axis(answer), baseline))


def _axis(answer: HoldoutAnswer) -> str:
    return sentence(metric_name(answer))[:-1]


def _trace(answer: HoldoutAnswer) -> Picture:
    places, means = zip(*answer.trace, strict=True)
    grouped = answer.structure == "grouped"
    along = "Row, in order of time" if answer.structure == "ordered" else "Row"
    label = "Rows in the group" if grouped else along
    if grouped and len(set(places)) == 1:
        places, means, label = tuple(range(1, len(means) + 1)), tuple(sorted(means)), "Group, from the lowest"
    ends, band = (min(places), max(places)), [answer.interval] * 2
    parts = (
        line("Group", places, means, 2, "points")
        if grouped
        else line("Stretch of rows", places, means, 2, "joined")
    )
    chart = Chart(
        name="rows",
        title="Each group's mean" if grouped else "The mean along the rows",
        caption="The further these stray from the overall mean, the less each further row says.",
        x_label=label,
        y_label=_axis(answer),
        lines=(parts, line("All rows", ends, [answer.mean] * 2, 0, "dashed", band)),
    )
    return Picture.of(chart)


def _mixing(answer: HoldoutAnswer) -> Picture | None:
    if answer.mixing is None:
        return None
    lags = answer.mixing.lags
    return Picture.of(
        Chart(
            name="mixing",
            title="Dependence against distance",
            caption=(
                "A diagnostic from eight quantile bins. Rows are about independent where the two curves meet."
            ),
            x_label="Rows apart",
            y_label="Estimated mixing rate β",
            log_x=True,
            lines=(
                line("As given", lags, answer.mixing.beta, 2, "joined"),
                line("Shuffled", lags, answer.mixing.floor, -1, "dashed"),
            ),
        )
    )
