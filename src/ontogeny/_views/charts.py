"""The look that all figures share."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

INK = "#1c2430"
GREY = "#6b7482"
# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#999933", "#882255")

_STYLE: dict[str, Any] = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "#e9ebef",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.9,
    "lines.markersize": 3.2,
    "svg.hashsalt": "ontogeny",
}


def colour(order: int) -> str:
    """An order keeps its colour everywhere. 0 is black and −1 grey."""
    return {0: INK, -1: "#9aa2ae"}.get(order, _COLOURS[(order - 1) % len(_COLOURS)])


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are drawn and saved inside this, and the user's own settings come back afterwards."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_chart(height: float = 3.7) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.2, height), layout="constrained")
    return figure, figure.add_subplot()


def step_axis(axes: Axes, steps: Sequence[float]) -> None:
    """A logarithmic axis that has room for step 0."""
    axes.set_xscale("function", functions=(lambda step: np.log1p(np.maximum(step, -0.99)), np.expm1))
    low, high = np.log1p([min(steps), max(steps)])
    margin = 0.02 * (high - low) or 0.5
    axes.set_xlim(np.expm1(low - margin), np.expm1(high + margin))
    multiples = (1,) if high - low > 5 else (1, 2, 5) if high - low > 1.5 else range(1, 10)
    ticks = [0, *(multiple * 10**power for power in range(13) for multiple in multiples)]
    shown = [tick for tick in ticks if min(steps) <= tick <= max(steps)]
    axes.xaxis.set_major_locator(FixedLocator(shown if len(shown) > 1 else sorted(set(steps))))
    minor = [multiple * 10**power for power in range(13) for multiple in range(2, 10)]
    # Matplotlib builds every tick that it is given, also those out of sight, and each is slow.
    axes.xaxis.set_minor_locator(FixedLocator([tick for tick in minor if min(steps) <= tick <= max(steps)]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("Training step")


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
