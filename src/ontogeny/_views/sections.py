"""The parts of a page: each says what was found, shows it, gives the numbers, and names the method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from matplotlib.figure import Figure

from ontogeny._schema.base import Example, Result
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


Part = str | Picture | Grid | Exhibit


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part | None]
    method: str = ""
    leads: bool = False
    """Whether it stands before the parts that a template places itself."""


@dataclass(frozen=True)
class Kind:
    result: type[Result]
    template: str
    sentences: Callable[[Any], list[str]]
    """The answer, in plain words."""
    grids: Callable[[Any], list[Grid]]
    """The tables that the terminal shows."""
    tables: Callable[[Any], dict[str, Records]]
    """The tables that are saved as Parquet."""
    facts: Callable[[Any], str] = lambda result: ""
    sections: Callable[[Any], list[Section]] = lambda result: []
    figures: Callable[[Any], dict[str, Figure]] = lambda result: {}
    """Those that the template places itself."""
    scalars: Callable[[Any], Iterable[tuple[int, str, float]]] = lambda result: ()

    @classmethod
    def of(cls, result: type[Result], view: ModuleType) -> "Kind":
        return cls(result, "base.html", view.sentences, view.grids, view.records, view.facts, view.sections)
