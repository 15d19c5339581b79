"""Warnings about what an answer to the order question cannot show."""

from collections.abc import Iterator

from ontogeny._questions.history import History
from ontogeny._research.order.schema import OrderAnswer
from ontogeny._research.words import mixing_notices
from ontogeny._schema.base import Notice
from ontogeny._views.words import moment

_SHARES_ARE_SAFE = " This touches its loss curve, not its shares or steps."


RECORD_EARLY = "Record checkpoints from step 0 with ontogeny.Recorder."


def order_notices(history: History, answer: OrderAnswer) -> Iterator[Notice]:
    if len(history) == 1:
        message = (
            f"{history.name}: one checkpoint shows which orders the model holds. It cannot show when "
            f"they were learned, in what sequence, or whether a share is still rising. {RECORD_EARLY}"
        )
        yield Notice(code="one_checkpoint", message=message)
    elif any(clone.status == "before_first_checkpoint" for clone in answer.clones):
        message = (
            f"{history.name}: some orders were learned before {moment(history.steps[0])}, its first "
            "checkpoint."
        )
        yield Notice(code="late_first_checkpoint", message=f"{message} {RECORD_EARLY}")
    if answer.control is not None:
        yield from mixing_notices(f"The control clone of {history.name}", answer.control.mixing)
    for clone in answer.clones:
        mixing = clone.checks.mixing if clone.checks else None
        yield from mixing_notices(f"The clone of order {clone.order}", mixing, _SHARES_ARE_SAFE)
        if clone.status != "unresolved" and clone.budget is not None and not clone.budget.settled:
            message = (
                f"The generators of order {clone.order} were still improving when their budget ended. "
                "Better ones set a higher bar, so a larger --fit-tokens would lower its shares and "
                "make its step later."
            )
            yield Notice(code="floor_not_settled", message=message)
