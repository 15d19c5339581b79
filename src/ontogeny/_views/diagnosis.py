"""The diagnosis, as the page and the terminal both show it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ontogeny._schema.base import Result
from ontogeny._schema.profile import Profile
from ontogeny._views.sections import Section
from ontogeny._views.words import series

SHOWN = 3
"""The items on the first screen."""
MISREAD = {
    "setup_mismatch": "the data does not seem to be prepared as in training",
    "wrong_scaling": "the data does not seem to be scaled as in training",
    "wrong_class_order": "the classes do not seem to be in the order of training",
}
"""The codes under which the scores say little about a run."""


class Item(NamedTuple):
    severity: str
    """Or "healthy"."""
    code: str
    message: str
    remedy: str = ""
    subject: str = ""


def items_of(result: Result) -> list[Item]:
    """A result from before there was a diagnosis has none, and is not called healthy."""
    if not isinstance(result, Profile):
        return []

    def named(run: str) -> str:
        return f"{run}: " * (len(result.runs) > 1)

    items = [
        Item(each.severity, each.code, named(each.run) + each.message, each.remedy, each.subject)
        for each in result.diagnosis
    ]
    if any(each.severity != "note" for each in items) or not all(run.baseline for run in result.runs):
        return items
    unchecked = (
        ""
        if result.data.real_rows_from == "test"
        else " Without --test, overfitting and leaks cannot be seen."
    )
    return [Item("healthy", "", f"No problem was found.{unchecked}"), *items]


def the_rest(items: Sequence[Item]) -> str:
    """What is not on the first screen, as in "1 more problem and 2 more notes"."""
    counts = Counter(each.severity for each in items[SHOWN:])
    return series([f"{count} more {severity}{'s' * (count > 1)}" for severity, count in counts.items()])


def evidence_for(item: Item, sections: Sequence[Section]) -> int | None:
    """The place of a section: the one that names its subject too, or its code, or else the first."""
    if not item.code:
        return None
    keys = (f"{item.code} {item.subject}", item.code)
    return next((place for key in keys for place, each in enumerate(sections) if key in each.explains), 0)
