"""What a command doubts or assumes on its way. The code that finds it says so, however deep it lies."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from ontogeny._schema.base import Assumption, Notice

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_notes: ContextVar[dict[Notice | Assumption, None]] = ContextVar("notes")


def taking_notes(command: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Outside such a command, and so in its workers, notes are dropped."""

    @wraps(command)
    def noting(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        token = _notes.set({})
        try:
            return command(*arguments, **keywords)
        finally:
            _notes.reset(token)

    return noting


def warn(code: str, message: str) -> None:
    _notes.get({})[Notice(code=code, message=message)] = None


def assume(about: str, assumed: str, remedy: str, *, doubt: str | None = None) -> None:
    """Record a guess. One that no check could settle is also a warning, with `doubt` as its code."""
    _notes.get({})[Assumption(about=about, assumed=assumed, remedy=remedy)] = None
    if doubt is not None:
        warn(doubt, f"{assumed} {remedy}")


def noted(kind: type[Value]) -> tuple[Value, ...]:
    """Each note once, in the order in which it was first made."""
    return tuple(note for note in _notes.get({}) if isinstance(note, kind))
