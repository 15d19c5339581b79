"""Drawings in percent of their box, for drawings.html.

Lines are SVG that stretches, and all text is HTML, so that it stays legible on a phone. Values appear on
hovering by CSS alone, as the page has no script.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ontogeny._schema.chart import Line
from ontogeny._views.drawings import Intervals, Plot
from ontogeny._views.scales import Scale, tick_label
from ontogeny._views.words import clock, figures, measured, shortened, step

_MOST_HOVERS, _MOST_DOTS, _MOST_VALUES = 120, 40, 12


def lay_out_plot(plot: Plot, ticks: int) -> dict[str, Any]:
    x, y = plot.x, plot.y
    marks = sorted((float(x.place(at)), name) for at, name in plot.chart.marks if x.low <= at <= x.high)
    return {
        "x_ticks": [(x.place(at), tick_label(at)) for at in x.ticks()],
        "y_ticks": [(100 - y.place(at), tick_label(at, percent=plot.percent)) for at in y.ticks(ticks)],
        "lines": [_paths(each, x, y) for each in plot.chart.lines if each.x],
        "marks": marks,
        "pins": [
            (x.place(pin.x), 100 - y.place(pin.y), *x.place(pin.span).clip(0, 100), pin) for pin in plot.pins
        ],
        "hovers": list(_hovers(plot, x)),
    }


def _paths(line: Line, x: Scale, y: Scale) -> dict[str, Any]:
    across = x.place(line.x)
    points, band = _points(across, 100 - y.place(line.y)), ""
    if len(line.band) == len(line.x):
        low, high = (_points(across, 100 - y.place(side)) for side in zip(*line.band, strict=True))
        bars = "".join(f"M{start}L{end}" for start, end in zip(low, high, strict=True))
        band = bars if line.style == "points" else f"M{' '.join([*low, *high[::-1]])}Z"
    has_dots = line.style == "points" or (line.style == "joined" and len(points) <= _MOST_DOTS)
    return {
        "line": line,
        "band": band,
        "path": f"M{' '.join(points)}" * (line.style != "points"),
        "dots": "".join(f"M{point}h0" for point in points) * has_dots,
    }


def _points(across: np.ndarray, down: np.ndarray) -> list[str]:
    return [f"{left:.2f},{top:.2f}" for left, top in zip(across, down.clip(-50, 150), strict=True)]


def _hovers(plot: Plot, x: Scale) -> Iterator[tuple[float, float, str]]:
    """Strips that fill the box: each one's left edge, its width, and the values in it."""
    told: dict[float, list[str]] = {}
    for line in (each for each in plot.chart.lines if each.label):
        for at, value, band in zip(line.x, line.y, line.band or [None] * len(line.x), strict=False):
            shown = measured(value, band, plot.percent)
            told.setdefault(at, []).append(f"{shortened(line.label, 28)}: {shown}")
    places = sorted(at for at in told if x.low <= at <= x.high)
    places = places[:: -(-len(places) // _MOST_HOVERS) or 1]
    edges = [0, *(np.mean(pair) for pair in pairwise(x.place(places))), 100]
    for at, (left, right) in zip(places, pairwise(edges), strict=False):
        where = figures(at) if plot.chart.x_label else f"{clock()} {step(at)}"
        yield left, right - left, "\n".join([where, *told[at][:_MOST_VALUES]])


def lay_out_intervals(drawing: Intervals) -> dict[str, Any]:
    reference = [] if drawing.reference is None else [drawing.reference]
    bounds = [bound for _, value, interval, _ in drawing.rows for bound in (value, *interval)]
    x = Scale.around([*reference, *bounds], "linear", 0.05)
    return {
        "x_ticks": [(x.place(at), tick_label(at, percent=drawing.percent)) for at in x.ticks(4)],
        "reference": x.place(reference),
        "rows": [
            (name, *x.place([value, *interval]), tint, measured(value, interval, drawing.percent))
            for name, value, interval, tint in drawing.rows
        ],
    }
