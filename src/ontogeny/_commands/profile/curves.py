"""How a run's curves are shown."""

from functools import partial
from itertools import zip_longest

import numpy as np

from ontogeny._commands.profile.lanes import COLOURS, Timeline
from ontogeny._schema.profile import Curve, Profile, RunResult
from ontogeny._views.charts import GREY, INK, Axes, Figure, colour, legend_above, new_chart
from ontogeny._views.checkpoints import is_snapshot, last_index, timeline
from ontogeny._views.curves import badness, is_share, score_name
from ontogeny._views.drawings import Lanes
from ontogeny._views.sections import Folded, Part, Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import capital, counted, figures, measured, moment, percent, shortened

_WORST = 3
_METHOD = (
    "Each curve is the score of one part of the held-out data. Half of its documents pick its best"
    " checkpoint, and the other half test whether it has got worse since. That is reported if it is"
    " statistically significant (corrected for the number of curves), larger than the"
    " checkpoint-to-checkpoint noise, and large enough to matter. Small groups are oversampled."
)


def sections(result: Profile) -> list[Section]:
    shown, run = Timeline(result), result.runs[0]
    evals = [each for each in run.curves if each.name.startswith("eval:") and each.unit == run.curves[0].unit]
    parts: list[Part | None] = [_trade(shown, evals)]
    rest = []
    for number, ((family, _), curves) in enumerate(shown.families.items(), start=1):
        ranked = [each for each in shown.ranked if each in curves]
        count = max(_WORST, sum(map(shown.is_eventful, curves))) if len(curves) > COLOURS else COLOURS
        drawn = ranked[: min(count, COLOURS)]
        parts.append(_picture(shown, number, family, [each for each in curves if each in drawn], len(curves)))
        rest += [each for each in curves if each not in drawn]
    if not is_snapshot(run):
        eventful = [shown.lane(each) for each in rest if shown.is_eventful(each)]
        quiet = [shown.lane(each) for each in rest if not shown.is_eventful(each)]
        parts.append(Lanes(eventful) if eventful else None)
        parts.append(Folded(counted(len(quiet), "more curve"), [Lanes(quiet)]) if quiet else None)
    title = "Scores on each part of the data"
    section = Section(title, [*parts, _table(run)], _METHOD, explains=("forgetting", "overfitting"))
    return [section] if shown.families else []


def _picture(shown: Timeline, number: int, family: str, drawn: list[Curve], count: int) -> Picture | None:
    lines = [
        shown.line(each, shortened(each.name, 28), banded=len(drawn) <= 3 or each.name in shown.flagged)
        for each in drawn
    ]
    title = {
        "eval": "The other held-out sets" if len(drawn) > 1 else f"The held-out set {drawn[0].name[5:]}",
        "class": "Each class",
        "role": "Prompts and completions",
        "tokens": "Kinds of token",
    }.get(family, f"Your {family}" if family.startswith("probe:") else f"Each value of {family}")
    caption = f"Of the {count} curves, this shows those that changed most and those that end worst." * (
        len(drawn) < count
    )
    pins = [pin for each in drawn for pin in shown.pins(each)]
    unit = capital(score_name(drawn[0]))
    return timeline(
        shown.run, f"curves-{number}", title, caption, unit, lines, pins=pins, percent=is_share(drawn[0])
    )


def _trade(shown: Timeline, evals: list[Curve]) -> Picture | None:
    caption = (
        "Each point is a checkpoint, compared with the first. Higher means better on the held-out data of the"
        " task. Further right means worse on the other set."
    )
    draw = partial(_draw_trade, shown.run, evals[:COLOURS], shown.colours)
    return (
        Picture("trade", "Gain on the task against loss on other data", caption, draw)
        if evals and not is_snapshot(shown.run)
        else None
    )


def _draw_trade(run: RunResult, evals: list[Curve], colours: dict[str, int]) -> Figure:
    (figure, axes), test = new_chart(), run.curves[0]
    steps = [each.step for each in run.checkpoints if each.status == "ok"]
    gains = badness(test)[0] - badness(test)
    for each in evals:
        costs = badness(each) - badness(each)[0]
        axes.plot(
            costs,
            gains,
            "o-",
            color=colour(colours[each.name]),
            label=shortened(each.name, 28),
            markersize=4.5,
        )
        if run.keep and run.keep.decided_by:
            at = steps.index(run.keep.step)
            axes.plot(
                costs[at],
                gains[at],
                "o",
                color="none",
                markeredgecolor=INK,
                markersize=11,
                label="Keep" * (each is evals[-1]),
            )
        if each is evals[0]:
            _label(axes, np.column_stack([costs, gains]), steps)
    axes.axhline(0, color=GREY, linewidth=0.7)
    axes.axvline(0, color=GREY, linewidth=0.7)
    axes.margins(0.08)
    axes.set(
        xlabel=f"Worse on the other set, in {score_name(evals[0])}",
        ylabel=f"Better on the task, in {score_name(test)}",
    )
    legend_above(figure, axes, columns=4)
    return figure


def _label(axes: Axes, points: np.ndarray, steps: list[int | None]) -> None:
    """From the last point back, each that is far enough from those that have a label."""
    scaled, labelled = points / np.ptp(points, axis=0).clip(min=1e-12), list[int]()
    for index in reversed(range(len(points))):
        if all(np.abs(scaled[index] - scaled[other]).max() > 0.1 for other in labelled):
            labelled.append(index)
            axes.annotate(
                moment(steps[index]),
                points[index],
                xytext=(6, -12),
                textcoords="offset points",
                fontsize=8.5,
                color=GREY,
            )


def _table(run: RunResult) -> Grid:
    columns = [
        Column("Curve"),
        Column("Score"),
        *(Column(title, "diagnostic") for title in ("Baseline", "First", "Best")),
        Column("Last", "estimate"),
        Column("Rows or groups", "diagnostic"),
    ]
    rows, last = [], last_index(run)
    for each in run.curves:
        shown, known = (
            percent if is_share(each) else figures,
            [value for value in each.value if value is not None],
        )
        end = measured(each.value[last], each.interval[last], is_share(each))
        best = known[int(badness(each).argmin())]
        rows.append(
            [
                each.name,
                score_name(each),
                shown(each.baseline),
                shown(known[0]),
                shown(best),
                end,
                f"{each.documents:,}",
            ]
        )
    return Grid(f"All {len(rows)} curves", columns, rows, [], folded=not is_snapshot(run) or len(rows) > 12)


def records(result: Profile) -> Records:
    numbers = dict.fromkeys(("value", "low", "high", "train_value"), float)
    rows = [
        (run.name, checkpoint.step, each.name, each.unit, value, *(interval or (None, None)), trained)
        for run in (*result.runs, *result.against)
        for each in run.curves
        for checkpoint, value, interval, trained in zip_longest(
            run.checkpoints, each.value, each.interval, each.train_value
        )
    ]
    return Records({"run": str, "step": int, "curve": str, "unit": str, **numbers}, rows)
