"""Drawings as Matplotlib figures, for their files."""

from collections.abc import Sequence

import numpy as np

from ontogeny._schema.chart import Chart, Heat, Line
from ontogeny._views.charts import (
    ALARM,
    GREY,
    Axes,
    Figure,
    colour,
    legend_above,
    new_chart,
    new_figure,
    set_scale,
)
from ontogeny._views.drawings import Drawing, Intervals, Lanes, Plot
from ontogeny._views.scales import Scale
from ontogeny._views.words import shortened

# In characters.
_LEGEND, _HANDLE = 100, 9
_LOOKS = {"points": ("none", "o"), "joined": ("solid", "o"), "thin": ("solid", "")}
_WIDTHS = {"solid": 1.9, "joined": 1.9, "thin": 0.6}


def draw(drawing: Drawing) -> Figure:
    if isinstance(drawing, Intervals):
        return _draw_intervals(drawing)
    return _draw_lanes(drawing) if isinstance(drawing, Lanes) else _draw_plot(drawing)


def _draw_plot(plot: Plot) -> Figure:
    chart = plot.chart
    figure, axes = new_chart(4.2 if chart.heat else 3.4)
    _fill(axes, plot, ticks=6)
    if chart.heat:
        _draw_heat(figure, axes, chart.heat, chart)
    axes.set(xlabel=plot.x_label, ylabel=chart.y_label)
    widths = [len(each.label) + _HANDLE for each in chart.lines if each.label]
    columns = len(widths) if sum(widths) <= _LEGEND else max(1, _LEGEND // max(widths))
    legend_above(figure, axes, columns)
    return figure


def _draw_lanes(drawing: Lanes) -> Figure:
    heights = [2.0 if drawing.leads else 0.7, *[0.7] * (len(drawing.lanes) - 1)]
    figure = new_figure(7.2, 0.6 + sum(heights) + 0.3 * len(heights))
    stack = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, lane, height in zip(stack, drawing.lanes, heights, strict=True):
        _fill(axes, lane, ticks=4 if height > 1 else 2, names_marks=height > 1)
        title = f"{shortened(lane.chart.title, 32)}, {lane.chart.y_label}. {lane.chart.caption}"
        axes.set_title(shortened(title, 105), loc="left", fontsize=8.5, pad=14 if height > 1 else 3)
        axes.tick_params(labelbottom=axes is stack[-1])
    stack[-1].set_xlabel(drawing.lanes[-1].x_label)
    if drawing.leads:
        legend_above(figure, stack[0])
    return figure


def _fill(axes: Axes, plot: Plot, ticks: int, *, names_marks: bool = True) -> None:
    for each in plot.chart.lines:
        _draw_line(axes, each)
    for pin in plot.pins:
        tint = ALARM if pin.is_loss else colour(pin.colour)
        look = (
            {"marker": "D", "markersize": 6} if pin.is_loss else {"marker": "o", "markerfacecolor": "white"}
        )
        axes.plot(pin.x, pin.y, color=tint, zorder=5, **{"markersize": 7, "markeredgewidth": 1.8} | look)
        axes.axvspan(*pin.span, ymax=0.03, color=tint, alpha=0.55, linewidth=0)
    for at, name in plot.chart.marks:
        axes.axvline(at, color=GREY, linewidth=0.8, linestyle="--")
        place = {"xycoords": ("data", "axes fraction"), "xytext": (0, 3), "textcoords": "offset points"}
        axes.annotate(name * names_marks, (at, 1), ha="center", fontsize=8.5, color=GREY, **place)  # type: ignore[arg-type]
    set_scale(axes, "x", plot.x)
    set_scale(axes, "y", plot.y, ticks, percent=plot.percent)


def _draw_line(axes: Axes, line: Line) -> None:
    if not line.x:
        return
    dashes, marker = _LOOKS.get(line.style, (line.style, ""))
    tint, size = colour(line.colour), 5 if line.style == "points" else None
    look = {"linestyle": dashes, "marker": marker, "linewidth": _WIDTHS.get(line.style, 1.3)}
    axes.plot(line.x, line.y, color=tint, markersize=size, label=line.label, **look)  # type: ignore[arg-type]
    if len(line.band) == len(line.x):
        low, high = np.array(line.band).T
        if line.style == "points":
            axes.vlines(line.x, low, high, color=tint, linewidth=1)
        else:
            axes.fill_between(line.x, low, high, color=tint, alpha=0.16, linewidth=0)


def _draw_heat(figure: Figure, axes: Axes, heat: Heat, chart: Chart) -> None:
    x, y = _edges(heat.x, chart.log_x), _edges(heat.y, chart.log_y)
    figure.colorbar(axes.pcolormesh(x, y, heat.values, cmap="YlOrBr", vmin=0, zorder=0), label=heat.label)
    for name, edges, logarithmic in (("x", x, chart.log_x), ("y", y, chart.log_y)):
        set_scale(axes, name, Scale("log" if logarithmic else "linear", edges[0], edges[-1]))
    axes.grid(visible=False)
    if len(heat.y) <= 10:
        axes.set_yticks(heat.y)


def _edges(centres: Sequence[float], logarithmic: bool) -> np.ndarray:
    padded = np.pad(np.log(centres) if logarithmic else np.array(centres), 1, "reflect", reflect_type="odd")
    return np.exp((padded[1:] + padded[:-1]) / 2) if logarithmic else (padded[1:] + padded[:-1]) / 2


def _draw_intervals(drawing: Intervals) -> Figure:
    rows, label, reference = drawing.rows, drawing.label, drawing.reference
    figure, axes = new_chart(0.8 + 0.3 * len(rows))
    for place, (_, value, interval, tint) in enumerate(rows):
        axes.plot(interval, (place, place), color=colour(tint), linewidth=2.4, solid_capstyle="butt")
        axes.plot(
            value,
            place,
            "o",
            color="white",
            markeredgecolor=colour(tint),
            markersize=6.5,
            markeredgewidth=1.6,
        )
    if reference is not None:
        axes.axvline(reference, color=GREY, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(rows)), [shortened(name, 36) for name, *_ in rows])
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="y", visible=False)
    if drawing.percent:
        axes.xaxis.set_major_formatter("{x:.0%}")
    return figure
