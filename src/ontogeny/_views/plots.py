"""Draws plots, lanes and intervals with Matplotlib, for the page and for figures/. Lengths are in inches."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ontogeny._schema.chart import Chart, Heat, Line
from ontogeny._views.charts import ALARM, GREY, INK, Axes, Figure, colour, new_figure, set_scale
from ontogeny._views.drawings import Drawing, Intervals, Plot
from ontogeny._views.scales import Scale, tick_label
from ontogeny._views.words import shortened

_ROW, _KEY, _GAP, _LEFT, _RIGHT, _X_AXIS = 0.19, 0.26, 0.13, 0.55, 0.2, 0.42
_MOST_DOTS, _LANES_PER_AXIS = 40, 10
_LOOKS: dict[str, dict[str, Any]] = {
    "points": {"linestyle": "none", "marker": "o", "markersize": 5},
    "joined": {"marker": "o"},
    "thin": {"linewidth": 0.6, "alpha": 0.6},
    "dashed": {"linestyle": "dashed", "linewidth": 1.1},
    "dotted": {"linestyle": "dotted", "linewidth": 1.1},
}


def draw(drawing: Drawing, width: float) -> Figure:
    if isinstance(drawing, Intervals):
        return _draw_intervals(drawing, width)
    if isinstance(drawing, Plot):
        return _draw_stack([drawing], [1.3 + width / 6], width, titled=False)
    heights = [width / 4 if drawing.leads else 0.55, *[0.55] * (len(drawing.lanes) - 1)]
    return _draw_stack(drawing.lanes, heights, width, titled=True)


def _draw_stack(plots: Sequence[Plot], heights: Sequence[float], width: float, *, titled: bool) -> Figure:
    """Plots from the top down. Matplotlib's own layout would take seconds for fifty of them."""
    figure, top, boxes = new_figure(width, 1), 0.0, []
    figure.set_layout_engine("none")
    for number, (plot, height) in enumerate(zip(plots, heights, strict=True), start=1):
        is_tall = height > 0.6
        top = (
            _write_heading(figure, plot, top, titled=titled)
            + 0.07
            + 0.13 * bool(is_tall and plot.chart.marks)
        )
        axes = figure.add_axes((0, 0, 1, 1))
        _fill(axes, plot, ticks=2 if not is_tall else 4 if titled else 6, names_marks=is_tall)
        boxes.append((axes, top := top + height, height))
        if number == len(plots) or number % _LANES_PER_AXIS == 0:
            axes.set_xlabel(plot.x_label)
            top += _X_AXIS
        else:
            axes.tick_params(labelbottom=False)
            top += 0.06
    figure.set_figheight(top)
    for axes, bottom, height in boxes:
        axes.set_position((_LEFT / width, 1 - bottom / top, 1 - (_LEFT + _RIGHT) / width, height / top))
    if heat := plots[0].chart.heat:
        _draw_heat(figure, figure.axes[0], heat, plots[0].chart)
    return figure


def _write_heading(figure: Figure, plot: Plot, top: float, *, titled: bool) -> float:
    """Write the title, unit, events and legend, wrapped like a paragraph. Returns where they end."""
    from matplotlib.lines import Line2D
    from matplotlib.textpath import text_to_path
    from matplotlib.transforms import ScaledTranslation

    from_top_left = figure.dpi_scale_trans + ScaledTranslation(0.005, 1, figure.transFigure)  # type: ignore[arg-type]
    left, width = 0.0, 0.99 * figure.get_figwidth()
    for phrase, look, key in _heading(plot, titled=titled):
        for piece in textwrap.wrap(phrase, int(12 * width)):
            text = figure.text(0, 0, piece, transform=from_top_left, **look)
            points = text_to_path.get_text_width_height_descent(piece, text.get_fontproperties(), False)[0]
            length = points / 72 + _KEY * bool(key)
            if left and left + length > width:
                left, top = 0, top + _ROW
            text.set_position((left + _KEY * bool(key), -top - 0.15))
            if key:
                ends = np.linspace(left, left + _KEY - 0.07, 3), [-top - 0.105] * 3
                figure.add_artist(Line2D(*ends, transform=from_top_left, markevery=[1], **_look(key)))
            left += length + _GAP
    return top + _ROW


def _heading(plot: Plot, *, titled: bool) -> Iterator[tuple[str, dict[str, Any], Line | None]]:
    """Each phrase, its style, and the line that it names in the legend."""
    chart = plot.chart
    yield shortened(chart.title, 48) * titled, {"weight": "bold"}, None
    yield chart.y_label, {"color": GREY}, None
    yield chart.caption * titled, {"color": ALARM} if any(pin.is_loss for pin in plot.pins) else {}, None
    if len(chart.lines) > 1 or (titled and any(line.label != chart.title for line in chart.lines)):
        yield from ((shortened(line.label, 44), {}, line) for line in chart.lines if line.x)


def _fill(axes: Axes, plot: Plot, ticks: int, *, names_marks: bool) -> None:
    x = plot.x
    for each in plot.chart.lines:
        _draw_line(axes, each)
    for pin in plot.pins:
        tint = ALARM if pin.is_loss else colour(pin.colour)
        face, edge, marker = (tint, "white", "D") if pin.is_loss else ("white", tint, "o")
        axes.plot(pin.x, pin.y, marker, mfc=face, mec=edge, mew=0.8 if pin.is_loss else 1.8, ms=7, zorder=5)
        along_the_axis: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "solid_capstyle": "butt"}
        axes.plot(pin.span, (0, 0), color=tint, alpha=0.55, linewidth=5, **along_the_axis)
    marks = sorted((float(x.place(at)), at, name) for at, name in plot.chart.marks if x.low <= at <= x.high)
    for place, at, name in marks:
        axes.axvline(at, color=GREY, linewidth=0.8, linestyle="--")
        if names_marks:
            is_crowded = place > 90 or any(0 < other - place < 16 for other, *_ in marks)
            side = "right" if is_crowded else "center"
            axes.text(place / 100, 1.02, name, ha=side, color=GREY, transform=axes.transAxes)
    set_scale(axes, "x", x)
    set_scale(axes, "y", plot.y, ticks, percent=plot.percent)


def _look(line: Line) -> dict[str, Any]:
    is_dense = line.style == "joined" and len(line.x) > _MOST_DOTS
    return {"color": colour(line.colour)} | ({} if is_dense else _LOOKS.get(line.style, {}))


def _draw_line(axes: Axes, line: Line) -> None:
    axes.plot(line.x, line.y, **_look(line))
    if line.x and len(line.band) == len(line.x):
        low, high = np.array(line.band).T
        if line.style == "points":
            axes.vlines(line.x, low, high, color=colour(line.colour), linewidth=1)
        else:
            axes.fill_between(line.x, low, high, color=colour(line.colour), alpha=0.16, linewidth=0)


def _draw_heat(figure: Figure, axes: Axes, heat: Heat, chart: Chart) -> None:
    x, y = _edges(heat.x, chart.log_x), _edges(heat.y, chart.log_y)
    mesh = axes.pcolormesh(x, y, heat.values, cmap="YlOrBr", vmin=0, zorder=0)
    figure.colorbar(mesh, label=heat.label, use_gridspec=False)
    for name, edges, logarithmic in (("x", x, chart.log_x), ("y", y, chart.log_y)):
        set_scale(axes, name, Scale("log" if logarithmic else "linear", edges[0], edges[-1]))
    axes.grid(visible=False)
    if len(heat.y) <= 10:
        axes.set_yticks(heat.y, list(map(tick_label, heat.y)))


def _edges(centres: Sequence[float], logarithmic: bool) -> np.ndarray:
    padded = np.pad(np.log(centres) if logarithmic else np.array(centres), 1, "reflect", reflect_type="odd")
    return np.exp((padded[1:] + padded[:-1]) / 2) if logarithmic else (padded[1:] + padded[:-1]) / 2


def _draw_intervals(drawing: Intervals, width: float) -> Figure:
    rows, references = drawing.rows, [] if drawing.reference is None else [drawing.reference]
    names = [textwrap.fill(shortened(name, 48), int(5 * width)) for name, *_ in rows]
    lines = 1 + max((name.count("\n") for name in names), default=0)
    figure = new_figure(width, 0.6 + (0.1 + 0.16 * lines) * len(rows))
    axes = figure.add_subplot()
    for place, (_, value, interval, tint) in enumerate(rows):
        axes.plot(interval, (place, place), color=colour(tint), linewidth=2.4, solid_capstyle="butt")
        axes.plot(value, place, "o", color=colour(tint), mfc="white", markersize=6.5, markeredgewidth=1.6)
    for at in references:
        axes.axvline(at, color=GREY, linewidth=0.8, linestyle="--")
    bounds = [bound for _, value, interval, _ in rows for bound in (value, *interval)]
    set_scale(axes, "x", Scale.around([*references, *bounds], "linear", 0.05), 4, percent=drawing.percent)
    axes.set_yticks(range(len(rows)), names, color=INK, fontsize=9)
    axes.set(xlabel=textwrap.fill(drawing.label, int(8 * width)), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
    return figure
