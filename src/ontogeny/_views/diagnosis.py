"""The diagnosis, as the page and the terminal both show it."""

from typing import NamedTuple

from ontogeny._schema.base import Result
from ontogeny._schema.profile import Profile


class Item(NamedTuple):
    severity: str
    """Or "healthy"."""
    code: str
    message: str
    remedy: str = ""


def items_of(result: Result) -> list[Item]:
    """A result from before there was a diagnosis has none, and is not called healthy."""
    if not isinstance(result, Profile):
        return []
    items = [
        Item(each.severity, each.code, f"{each.run}: " * (len(result.runs) > 1) + each.message, each.remedy)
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
