"""The two kinds of figure that most reports are made of: curves, and intervals side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ontogeny._schema.base import Interval
from ontogeny._schema.chart import Chart, Heat, Line
from ontogeny._views.charts import GREY, colour, legend_above, new_chart, step_axis
from ontogeny._views.words import shortened

# In characters.
_LEGEND, _HANDLE = 100, 9
_LOOKS = {"points": ("none", "o"), "joined": ("solid", "o")}


def draw_chart(chart: Chart) -> Figure:
    figure, axes = new_chart(4.2 if chart.heat else 3.4)
    for each in chart.lines:
        _draw_line(axes, each, chart.x_from)
    if chart.x_label is None:
        steps = [at for each in chart.lines for at in each.x]
        first = min(steps, default=0) if chart.x_from is None else chart.x_from
        step_axis(axes, [first, max([*steps, first + 1])])
    else:
        axes.set_xlabel(chart.x_label)
    for logarithmic, scale, axis, span in (
        (chart.log_x, axes.set_xscale, axes.xaxis, axes.dataLim.intervalx),
        (chart.log_y, axes.set_yscale, axes.yaxis, axes.dataLim.intervaly),
    ):
        if logarithmic:
            scale("log")
            if span[1] < 200 * span[0]:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if 1 <= value < 1e7 else f"{value:g}")
            axis.set_minor_formatter("")
    if chart.heat:
        _draw_heat(figure, axes, chart.heat, chart)
    for at, name in chart.marks:
        axes.axvline(at, color=GREY, linewidth=0.8, linestyle="--")
        place = {"xycoords": ("data", "axes fraction"), "xytext": (0, 3), "textcoords": "offset points"}
        axes.annotate(name, (at, 1), ha="center", fontsize=8.5, color=GREY, **place)  # type: ignore[arg-type]
    axes.set_ylabel(chart.y_label)
    widths = [len(each.label) + _HANDLE for each in chart.lines if each.label]
    columns = len(widths) if sum(widths) <= _LEGEND else max(1, _LEGEND // max(widths))
    legend_above(figure, axes, columns)
    return figure


def _draw_line(axes: Axes, line: Line, x_from: float | None) -> None:
    shown = np.array(line.x) >= (-np.inf if x_from is None else x_from)
    if not shown.any():
        return
    x, y, tint = np.array(line.x)[shown], np.array(line.y)[shown], colour(line.colour)
    dashes, marker = _LOOKS.get(line.style, (line.style, ""))
    width = 1.9 if dashes == "solid" else 1.3
    size = 5 if line.style == "points" else None
    axes.plot(
        x, y, color=tint, linestyle=dashes, marker=marker, linewidth=width, markersize=size, label=line.label
    )
    if line.band:
        low, high = np.array(line.band)[shown].T
        if line.style == "points":
            axes.vlines(x, low, high, color=tint, linewidth=1)
        else:
            axes.fill_between(x, low, high, color=tint, alpha=0.16, linewidth=0)


def _draw_heat(figure: Figure, axes: Axes, heat: Heat, chart: Chart) -> None:
    x, y = _edges(heat.x, chart.log_x), _edges(heat.y, chart.log_y)
    figure.colorbar(axes.pcolormesh(x, y, heat.values, cmap="YlOrBr", vmin=0, zorder=0), label=heat.label)
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    axes.grid(visible=False)
    if len(heat.y) <= 10:
        axes.set_yticks(heat.y)


def _edges(centres: Sequence[float], logarithmic: bool) -> np.ndarray:
    padded = np.pad(np.log(centres) if logarithmic else np.array(centres), 1, "reflect", reflect_type="odd")
    return np.exp((padded[1:] + padded[:-1]) / 2) if logarithmic else (padded[1:] + padded[:-1]) / 2


def draw_intervals(
    rows: Sequence[tuple[str, float, Interval, int]], label: str, reference: float | None = None
) -> Figure:
    """Each row is a name, a value, its interval and a colour."""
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
    return figure
