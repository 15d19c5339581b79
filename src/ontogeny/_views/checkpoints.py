"""Curves over a run's checkpoints."""

from collections.abc import Iterable, Sequence

from ontogeny._schema.base import Interval, Series
from ontogeny._schema.chart import Chart, Line, LineStyle, line
from ontogeny._schema.profile import RunResult
from ontogeny._views.drawings import Pin
from ontogeny._views.sections import Picture


def curve(
    run: RunResult,
    label: str,
    values: Series,
    colour: int,
    style: LineStyle = "joined",
    band: Iterable[Interval | None] = (),
) -> Line:
    return line(label, steps_of(run)[: len(values)], values, colour, style, band)


def steps_of(run: RunResult) -> list[int]:
    return [checkpoint.step or 0 for checkpoint in run.checkpoints]


def timeline(
    run: RunResult,
    name: str,
    title: str,
    caption: str,
    y_label: str,
    lines: list[Line],
    *,
    pins: Sequence[Pin] = (),
    percent: bool = False,
    **more: object,
) -> Picture | None:
    """None where there is no curve to see."""
    if is_snapshot(run) or not any(each.x for each in lines):
        return None
    fields = {"name": name, "title": title, "caption": caption, "y_label": y_label, "lines": lines}
    return Picture.of(Chart.model_validate(fields | more), pins, percent=percent)


def is_snapshot(run: RunResult) -> bool:
    return sum(checkpoint.status == "ok" for checkpoint in run.checkpoints) < 2


def last_index(run: RunResult) -> int:
    return max((index for index, each in enumerate(run.checkpoints) if each.status == "ok"), default=0)
