"""How a run's curves are shown."""

import re
from collections import defaultdict
from functools import partial
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ontogeny._schema.base import Estimate
from ontogeny._schema.profile import Curve, Profile, RunResult
from ontogeny._views.charts import GREY, INK, colour, legend_above, new_chart
from ontogeny._views.checkpoints import curve, is_snapshot, last_index, timeline
from ontogeny._views.curves import higher_is_better, is_share, score_name
from ontogeny._views.sections import Part, Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import figures, in_percent, percent, sentence, shortened, spanned, step

_MOST_DRAWN = 9
_METHOD = (
    "Half of a curve's documents choose its best checkpoint, and the other half test the rise since, "
    "allowing for "
    "the number of curves. A rise counts if it is also beyond the curve's own wobble, and at least 0.05 nats "
    "or 2 "
    "points. A small group is scored on more rows than its share of the sample."
)


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    evals = [each for each in run.curves if each.name.startswith("eval:") and each.unit == run.curves[0].unit]
    families = defaultdict(list)
    for each in run.curves[1:]:
        families[each.name if each.unit == "probe" else re.split("[:=]", each.name)[0], each.unit].append(
            each
        )
    flagged = {each.subject for each in result.diagnosis if each.run == run.name}
    pictures = [
        _picture(run, number, family, curves, flagged)
        for number, ((family, _), curves) in enumerate(families.items(), start=1)
    ]
    parts: list[Part | None] = [_trade(run, evals), *pictures, _table(run)]
    return [Section("What was gained and lost, and where", parts, _METHOD)] if families else []


def _badness(curve: Curve) -> np.ndarray:
    """At the checkpoints that were scored."""
    return np.array([each for each in curve.value if each is not None]) * (
        -1 if higher_is_better(curve) else 1
    )


def _picture(
    run: RunResult, number: int, family: str, curves: list[Curve], flagged: set[str]
) -> Picture | None:
    """Of many curves, those in the diagnosis and those that end worst."""
    drawn = sorted(curves, key=lambda each: (each.name not in flagged, -_badness(each)[-1]))[:_MOST_DRAWN]
    lines = [
        curve(
            run,
            shortened(each.name, 28),
            each.value,
            tint,
            band=each.interval if len(drawn) <= 3 or each.name in flagged else (),
        )
        for tint, each in enumerate((each for each in curves if each in drawn), start=1)
    ]
    title = {
        "eval": "The other held-out sets",
        "class": "Each class",
        "role": "Prompts and completions",
        "tokens": "Kinds of token",
    }.get(family, f"Your {family}" if family.startswith("probe:") else f"Each value of {family}")
    caption = "Bands are intervals." * any(
        len(drawn) <= 3 or each.name in flagged for each in drawn
    ) + f" Of {len(curves)} curves, those in the diagnosis and those that end worst are drawn." * (
        len(drawn) < len(curves)
    )
    return timeline(run, f"curves-{number}", title, caption, sentence(score_name(curves[0]))[:-1], lines)


def _trade(run: RunResult, evals: list[Curve]) -> Picture | None:
    caption = (
        "Each point is a checkpoint, against the first. Up is a gain on the task, and right is a loss "
        "elsewhere."
    )
    return (
        Picture("trade", "What the gain cost", caption, partial(_draw_trade, run, evals[:_MOST_DRAWN]))
        if evals and not is_snapshot(run)
        else None
    )


def _draw_trade(run: RunResult, evals: list[Curve]) -> Figure:
    (figure, axes), test = new_chart(), run.curves[0]
    steps = [each.step for each in run.checkpoints if each.status == "ok"]
    gains = _badness(test)[0] - _badness(test)
    for tint, each in enumerate(evals, start=1):
        costs = _badness(each) - _badness(each)[0]
        axes.plot(costs, gains, "o-", color=colour(tint), label=shortened(each.name, 28), markersize=4.5)
        if run.keep and run.keep.decided_by:
            at = steps.index(run.keep.step)
            axes.plot(
                costs[at],
                gains[at],
                "o",
                color="none",
                markeredgecolor=INK,
                markersize=11,
                label="Keep" * (tint == len(evals)),
            )
        if tint == 1:
            _label(axes, np.column_stack([costs, gains]), steps)
    axes.axhline(0, color=GREY, linewidth=0.7)
    axes.axvline(0, color=GREY, linewidth=0.7)
    axes.margins(0.08)
    axes.set(
        xlabel=f"Lost elsewhere, in {score_name(evals[0])}",
        ylabel=f"Gained on the task, in {score_name(test)}",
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
                f"step {step(steps[index])}",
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
        Column("Documents", "diagnostic"),
    ]
    rows, last = [], last_index(run)
    for each in run.curves:
        shown, known = (
            percent if is_share(each) else figures,
            [value for value in each.value if value is not None],
        )
        value, interval = each.value[last], each.interval[last]
        end = (
            in_percent(Estimate(mean=value, interval=interval))
            if is_share(each) and interval
            else spanned(value, interval)
        )
        best = known[int(_badness(each).argmin())]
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
    return Grid(f"All {len(rows)} curves", columns, rows, [], folded=len(rows) > 12)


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
