"""The loss on each clone, and the staircase of shares."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ontogeny._questions.order.gallery import draw_gallery
from ontogeny._questions.order.schema import Clone
from ontogeny._schema.base import Series
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._views.charts import GREY, INK, colour, legend_above, new_chart, step_axis
from ontogeny._views.checkpoints import is_snapshot, last_index
from ontogeny._views.sections import Picture
from ontogeny._views.words import number, step

Curve = dict[int, float]


def pictures(result: Profile, runs: Sequence[RunResult]) -> Iterator[Picture]:
    """`runs` are those that have clones."""
    order, snapshots, several = runs[0].order, all(map(is_snapshot, runs)), len(runs) > 1
    if order.gallery:
        of_points = "Each colour is a class, on the data's first two principal axes."
        caption = "One example of each class." if order.gallery[0].thumbnails else of_points
        yield Picture("gallery", "The data and its clones", caption, partial(draw_gallery, order.gallery))
    if order.real_accuracy and not snapshots:
        caption = (
            "While the model uses no more than a clone keeps, it does as well on that clone as on real data, "
            "or better."
        )
        yield Picture("accuracy-on-clones", "Accuracy on each clone", caption, partial(_accuracies, runs))
    unresolved = [clone.status == "unresolved" for clone in order.clones]
    entropies = bool(order.clones[0].checks and order.clones[0].checks.entropy is not None)
    losses = (
        "A curve turns flat or rises once the model moves on to structure that its clone lacks."
        + " Dotted lines are the clones' entropies, which no model can beat." * entropies
        + " A dashed curve is an unresolved order." * any(unresolved)
        + " Thin lines are runs, thick lines their mean, and bands their range." * several
    )
    shares = "An order is learned where its share passes 0.5 for good (rings). Bands and bars " + (
        "span the runs." if several else "are intervals."
    )
    if snapshots:
        losses = "A model that knows higher orders does worse on a clone that lacks them than on real data."
        losses += " No model can do better than a clone's entropy." * entropies
        shares = "An order counts as held from 0.5."
    unit = f"Loss (nats per {'token' if result.data.vocabulary else 'example'})"
    draw = partial(_losses_of_snapshots if snapshots else _losses, runs, unit)
    yield Picture("loss-on-clones", "Loss on each clone", losses, draw)
    if not all(unresolved):
        caption = (
            "A share is 0 for a predictor of the next lower order and 1 for this order's generator; a "
            f"better model can pass 1. {shares}"
        )
        draw = partial(_shares_of_snapshots if snapshots else _shares, runs)
        yield Picture("shares", "Share of each order", caption, draw)


def _by_order(runs: Sequence[RunResult]) -> list[tuple[Clone, ...]]:
    return list(zip(*(run.order.clones for run in runs), strict=True))


def _curve(run: RunResult, values: Series) -> Curve:
    pairs = zip(run.checkpoints, values, strict=True)
    return {checkpoint.step or 0: value for checkpoint, value in pairs if value is not None}


def _timeline(runs: Sequence[RunResult], label: str) -> tuple[Figure, Axes]:
    figure, axes = new_chart()
    step_axis(axes, [at for run in runs for at in _curve(run, run.order.real_loss)])
    axes.set_ylabel(label)
    return figure, axes


def _plot(axes: Axes, curves: Sequence[Curve], tint: str, label: str, dashes: str = "-") -> None:
    """One run as a line. Several as thin lines, with their mean and range where they overlap."""
    if len(curves) == 1:
        axes.plot(*zip(*curves[0].items(), strict=True), dashes, marker="o", color=tint, label=label)
        return
    for curve in curves:
        x, y = zip(*curve.items(), strict=True)
        axes.plot(x, y, marker=".", markersize=2, color=tint, linewidth=0.6, alpha=0.6)
    first, last = max(map(min, curves)), min(map(max, curves))
    steps = sorted({at for curve in curves for at in curve if first <= at <= last})
    at = np.log1p(steps)
    values = np.array([np.interp(at, np.log1p(list(curve)), list(curve.values())) for curve in curves])
    axes.fill_between(steps, values.min(0), values.max(0), color=tint, alpha=0.18, linewidth=0)
    axes.plot(steps, values.mean(0), dashes, color=tint, label=label)


def _losses(runs: Sequence[RunResult], unit: str) -> Figure:
    figure, axes = _timeline(runs, unit)
    for clones in _by_order(runs):
        order, resolved = clones[0].order, clones[0].status != "unresolved"
        curves = [_curve(run, clone.loss) for run, clone in zip(runs, clones, strict=True)]
        _plot(axes, curves, colour(order), f"Order {order} clone", "-" if resolved else "--")
        if clones[0].checks and clones[0].checks.entropy is not None:
            axes.axhline(clones[0].checks.entropy, color=colour(order), linewidth=1.3, linestyle=":")
    if controls := [_curve(run, run.order.control.loss) for run in runs if run.order.control]:
        _plot(axes, controls, GREY, "Control")
    _plot(axes, [_curve(run, run.order.real_loss) for run in runs], INK, "Real data")
    legend_above(figure, axes, columns=5 if len(axes.get_legend_handles_labels()[1]) <= 5 else 3)
    return figure


def _accuracies(runs: Sequence[RunResult]) -> Figure:
    figure, axes = _timeline(runs, "Accuracy")
    for clones in _by_order(runs):
        curves = [_curve(run, clone.accuracy) for run, clone in zip(runs, clones, strict=True)]
        _plot(axes, curves, colour(clones[0].order), f"Order {clones[0].order} clone")
    _plot(axes, [_curve(run, run.order.real_accuracy) for run in runs], INK, "Real data")
    legend_above(figure, axes)
    return figure


def _shares(runs: Sequence[RunResult]) -> Figure:
    figure, axes = _timeline(runs, "Share of the order")
    for level in (0, 1):
        axes.axhline(level, color=GREY, linewidth=0.7)
    axes.axhline(0.5, color=GREY, linewidth=0.7, linestyle="--")
    for clones in _by_order(runs):
        if any(clone.status == "unresolved" for clone in clones):
            continue
        tint, label = colour(clones[0].order), f"Order {clones[0].order}"
        curves = [_curve(run, clone.share) for run, clone in zip(runs, clones, strict=True)]
        if len(runs) == 1:
            low, high = zip(*filter(None, clones[0].share_interval), strict=True)
            axes.fill_between(list(curves[0]), low, high, color=tint, alpha=0.2, linewidth=0)
        if steps := [clone.learned_at for clone in clones if clone.learned_at]:
            middle = float(np.exp(np.mean(np.log(steps))))
            span = clones[0].learned_at_interval if len(runs) == 1 else (min(steps), max(steps))
            axes.plot(span or (), (0.5, 0.5), color=tint, linewidth=3, solid_capstyle="butt")
            axes.plot(
                middle,
                0.5,
                "o",
                markersize=7,
                color="white",
                markeredgecolor=tint,
                markeredgewidth=1.8,
                zorder=5,
            )
            label += f": step {step(middle)}"
        _plot(axes, curves, tint, label)
    legend_above(figure, axes, columns=4)
    return figure


def _losses_of_snapshots(runs: Sequence[RunResult], unit: str) -> Figure:
    figure, axes = new_chart(3.0)
    groups = _by_order(runs)
    for place, clones in enumerate(groups):
        losses = [clone.loss[last_index(run)] for run, clone in zip(runs, clones, strict=True)]
        _bar(axes, place, losses, colour(clones[0].order))
        if clones[0].checks and clones[0].checks.entropy is not None:
            label = "The clone's entropy" if place == 0 else ""
            axes.hlines(clones[0].checks.entropy, place - 0.3, place + 0.3, INK, ":", label=label)
    names = [f"Order {clones[0].order} clone" for clones in groups]
    if controls := [run.order.control.loss[last_index(run)] for run in runs if run.order.control]:
        _bar(axes, len(names), controls, GREY)
        names.append("Control")
    _bar(axes, len(names), [run.order.real_loss[last_index(run)] for run in runs], INK)
    axes.set_xticks(range(len(names) + 1), [*names, "Real data"])
    axes.set_ylabel(unit)
    legend_above(figure, axes)
    return figure


def _shares_of_snapshots(runs: Sequence[RunResult]) -> Figure:
    figure, axes = new_chart(3.0)
    groups = _by_order(runs)
    axes.axhline(0.5, color=GREY, linewidth=0.7, linestyle="--", zorder=0.9)
    for place, clones in enumerate(groups):
        if any(clone.status == "unresolved" for clone in clones):
            axes.text(place, 0.04, "unresolved", ha="center", color=GREY)
        else:
            shares = [clone.share[last_index(run)] for run, clone in zip(runs, clones, strict=True)]
            _bar(axes, place, shares, colour(clones[0].order))
    axes.set_xticks(range(len(groups)), [f"Order {clones[0].order}" for clones in groups])
    top = max(1.1, axes.get_ylim()[1])
    axes.set(xlim=(-0.6, len(groups) - 0.4), ylim=(None, top), ylabel="Share of the order")
    return figure


def _bar(axes: Axes, place: int, values: Sequence[float | None], tint: str) -> None:
    """The mean over runs, with a dot for each run if there are several."""
    known = [value for value in values if value is not None]
    mean = float(np.mean(known))
    axes.bar_label(axes.bar(place, mean, width=0.6, color=tint), [number(mean)], padding=3)
    if len(known) > 1:
        axes.plot([place + 0.2] * len(known), known, "o", color="white", markeredgecolor=INK)
    axes.margins(y=0.12)
    axes.grid(axis="x", visible=False)
