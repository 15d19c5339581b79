"""The look that all figures share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from ontogeny._views.scales import STRETCHES, Scale, tick_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    # Matplotlib takes half a second to import, which a result that is not drawn need not wait for.
    Axes = Figure = Any

WIDE, NARROW = 7.2, 4.0
"""Widths in inches. The page holds a narrow copy of a drawing for phones."""
INK = "#1c2430"
GREY = "#5f6875"
ALARM = "#a33b00"
# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#999933", "#882255")

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": "#b4bac4",
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "#e9ebef",
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelsize": 8.5 for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 2.6,
    "svg.fonttype": "none",
    "svg.hashsalt": "ontogeny",
}


def colour(order: int) -> str:
    """An order keeps its colour everywhere. 0 is black and −1 grey."""
    return {0: INK, -1: "#9aa2ae"}.get(order, _COLOURS[(order - 1) % len(_COLOURS)])


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are drawn and saved inside this, and the user's own settings come back afterwards."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_figure(width: float, height: float) -> Figure:
    import matplotlib.figure

    return matplotlib.figure.Figure(figsize=(width, height), layout="constrained")


def new_chart(height: float = 3.7) -> tuple[Figure, Axes]:
    figure = new_figure(WIDE, height)
    return figure, figure.add_subplot()


def set_scale(axes: Axes, name: str, scale: Scale, most: int = 6, *, percent: bool = False) -> None:
    """`name` is x or y."""
    if scale.kind != "linear":
        getattr(axes, f"set_{name}scale")("function", functions=STRETCHES[scale.kind])
    ticks = scale.ticks(most)
    getattr(axes, f"set_{name}ticks")(ticks, [tick_label(tick, percent=percent) for tick in ticks])
    getattr(axes, f"set_{name}lim")(scale.low, scale.high)


def legend_above(figure: Figure, axes: Axes, columns: int = 6) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        columns = min(len(labels), columns)
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.3)


def encode(figure: Figure, kind: Literal["svg", "png"]) -> bytes:
    buffer = io.BytesIO()
    undated = dict.fromkeys(("Date", "Creator", "Format", "Type") if kind == "svg" else ("Software",))
    figure.savefig(buffer, format=kind, dpi=200, metadata=undated)
    return buffer.getvalue()
