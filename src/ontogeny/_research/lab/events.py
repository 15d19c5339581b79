"""Reading a profile's curves and events, for the experiments that make claims on them."""

from collections.abc import Mapping

from ontogeny._profiler.watching.events import LOSSES
from ontogeny._research.lab.schema import Sheet
from ontogeny._schema.profile import Curve, Event, RunResult


def steps_of(run: RunResult) -> list[int]:
    return [each.step or 0 for each in run.checkpoints]


def curve_of(run: RunResult, name: str) -> Curve:
    return next(each for each in run.curves if each.name == name)


def gain_on(run: RunResult, curve: str) -> Event | None:
    """The curve's own event, or the one that lists it under `also`."""
    gains = (each for each in run.timeline.events if each.kind not in (*LOSSES, "spike"))
    return next((each for each in gains if curve in (each.curve, *each.also)), None)


def events_sheet(runs: Mapping[str, RunResult]) -> Sheet:
    rows = [
        (name, each.kind, each.curve, each.step, *each.span, each.size.mean, str(len(each.also)))
        for name, run in runs.items()
        for each in run.timeline.events
    ]
    columns = ("Run", "Event", "Curve", "Step", "From", "To", "Size", "Other curves")
    return Sheet(title="The timeline's events", columns=columns, rows=rows)
