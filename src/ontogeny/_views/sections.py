"""The parts of a page: each says what was found, shows it, gives the numbers, and names the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from matplotlib.figure import Figure

from ontogeny._schema.base import Example
from ontogeny._schema.chart import Chart
from ontogeny._views.plots import draw_chart
from ontogeny._views.tables import Grid, Records


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]

    @classmethod
    def of(cls, chart: Chart) -> "Picture":
        return cls(chart.name, chart.title, chart.caption, partial(draw_chart, chart))


@dataclass(frozen=True)
class Exhibit:
    """Training examples, each with a line about it."""

    title: str
    lead: str
    examples: Sequence[tuple[Example, str]]


@dataclass(frozen=True)
class Fragment:
    """A template of its own, by its path in the package. It gets the `result`."""

    template: str


Part = str | Picture | Grid | Exhibit | Fragment


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part | None]
    method: str = ""
    is_appendix: bool = False
    """Whether it stands after all answers."""


class View(Protocol):
    """A command's module `view`. It may also have `scalars(result)`, for loggers."""

    sentences: Callable[[Any], list[str]]
    facts: Callable[[Any], str]
    sections: Callable[[Any], list[Section]]
    grids: Callable[[Any], list[Grid]]
    """The tables that the terminal shows."""
    records: Callable[[Any], dict[str, Records]]
    """The tables that are saved as Parquet."""
