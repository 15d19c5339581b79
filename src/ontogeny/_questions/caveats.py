"""Warnings about what an answer to the order question cannot show."""

from collections.abc import Iterator, Sequence

from ontogeny._questions.order import RECORD_EARLY
from ontogeny._schema.base import Notice
from ontogeny._schema.result import RunResult
from ontogeny._views.clones import mixing_notices

_SHARES_ARE_SAFE = " This touches its loss curve, not its shares or steps."


def order_notices(runs: Sequence[RunResult]) -> Iterator[Notice]:
    for run in runs:
        usable = [checkpoint for checkpoint in run.checkpoints if checkpoint.status == "ok"]
        if len(usable) == 1 and run.order.clones:
            message = (
                f"{run.name}: one checkpoint shows which orders the model holds. It cannot show when "
                f"they were learned, in what sequence, or whether a share is still rising. {RECORD_EARLY}"
            )
            yield Notice(code="one_checkpoint", message=message)
        elif any(clone.status == "before_first_checkpoint" for clone in run.order.clones):
            message = (
                f"{run.name}: some orders were learned before step {usable[0].step:,}, its first checkpoint."
            )
            yield Notice(code="late_first_checkpoint", message=f"{message} {RECORD_EARLY}")
        if run.order.control is not None:
            yield from mixing_notices(f"The control clone of {run.name}", run.order.control.mixing)
    # All runs share the generators, so the first run that has clones speaks for them.
    clones = next((run.order.clones for run in runs if run.order.clones), ())
    for clone in clones:
        mixing = clone.checks.mixing if clone.checks else None
        yield from mixing_notices(f"The clone of order {clone.order}", mixing, _SHARES_ARE_SAFE)
        if clone.status != "unresolved" and clone.budget is not None and not clone.budget.settled:
            message = (
                f"The generators of order {clone.order} were still improving when their budget ended. "
                "Better ones set a higher bar, so a larger --fit-tokens would lower its shares and "
                "make its step later."
            )
            yield Notice(code="floor_not_settled", message=message)
