"""The values that the page shows when the pointer is over a figure."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ontogeny._views.charts import Figure
from ontogeny._views.drawings import Drawing, Intervals, Lanes, Plot
from ontogeny._views.words import clock, figures, measured, shortened, step

_MOST_STRIPS, _MOST_VALUES = 120, 12


class Hover(NamedTuple):
    """A box, in percent of the figure, and its text."""

    left: float
    bottom: float
    width: float
    height: float
    text: str


def hovers_of(drawing: Drawing, figure: Figure) -> Iterator[Hover]:
    """One box for each interval, or for each checkpoint of each plot. The figure must be laid out."""
    boxes = [100 * np.array(axes.get_position().bounds) for axes in figure.axes]
    if isinstance(drawing, Intervals):
        left, bottom, width, height = boxes[0] / (1, 1, 1, len(drawing.rows))
        for place, (_, value, interval, _) in enumerate(reversed(drawing.rows)):
            yield Hover(
                left, bottom + place * height, width, height, measured(value, interval, drawing.percent)
            )
        return
    plots = drawing.lanes if isinstance(drawing, Lanes) else [] if drawing.chart.heat else [drawing]
    for plot, (left, bottom, width, height) in zip(plots, boxes, strict=False):
        for start, end, text in _strips(plot):
            yield Hover(left + start * width, bottom, (end - start) * width, height, text)


def _strips(plot: Plot) -> Iterator[tuple[float, float, str]]:
    """Vertical strips that fill the plot: each one's edges, from 0 to 1, and the values in it."""
    x, values = plot.x, dict[float, list[str]]()
    for line in (each for each in plot.chart.lines if each.label):
        for at, value, band in zip(line.x, line.y, line.band or [None] * len(line.x), strict=False):
            shown = measured(value, band, plot.percent)
            values.setdefault(at, []).append(f"{shortened(line.label, 28)}: {shown}")
    places = sorted(at for at in values if x.low <= at <= x.high)
    places = places[:: -(-len(places) // _MOST_STRIPS) or 1]
    edges = [0, *((a + b) / 200 for a, b in pairwise(x.place(places))), 1]
    for at, (start, end) in zip(places, pairwise(edges), strict=False):
        where = figures(at) if plot.chart.x_label else f"{clock()} {step(at)}"
        yield start, end, "\n".join([where, *values[at][:_MOST_VALUES]])
