"""A figure as data, so that a saved result can be drawn again."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from ontogeny._schema.base import Estimate, Frozen, Interval

LineStyle = Literal["solid", "dashed", "dotted", "points", "joined", "thin"]


class Line(Frozen):
    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    colour: int
    """An order's colour, by its number. 0 is black and −1 grey."""
    style: LineStyle = "solid"
    band: tuple[Interval, ...] = ()


class Heat(Frozen):
    """Values on a grid, one row for each y."""

    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]


class Chart(Frozen):
    name: str = Field(pattern=r"^[a-z0-9-]+$")
    title: str
    caption: str
    x_label: str | None = None
    """None for the logarithmic axis of training steps."""
    x_from: float | None = None
    y_label: str
    log_x: bool = False
    log_y: bool = False
    lines: tuple[Line, ...]
    heat: Heat | None = None
    marks: tuple[tuple[float, str], ...] = ()
    """Named places on the x axis."""


def line(
    label: str,
    x: Iterable[float],
    y: Iterable[float | None],
    colour: int,
    style: LineStyle = "solid",
    band: Iterable[Interval | None] = (),
) -> Line:
    """Points without a finite value are left out."""
    points = [
        (float(at), float(value))
        for at, value in zip(x, y, strict=True)
        if value is not None and math.isfinite(value + at)
    ]
    return Line(
        label=label,
        x=tuple(at for at, _ in points),
        y=tuple(value for _, value in points),
        colour=colour,
        style=style,
        band=tuple(filter(None, band)),
    )


def banded(
    label: str, points: Sequence[tuple[float, Estimate]], colour: int, style: LineStyle = "joined"
) -> Line:
    """Estimates along x, with their intervals as a band."""
    means, band = [each.mean for _, each in points], [each.interval for _, each in points]
    return line(label, [at for at, _ in points], means, colour, style, band)
