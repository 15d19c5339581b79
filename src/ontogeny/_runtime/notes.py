"""What a command doubts or assumes on its way. The code that finds it says so, however deep it lies."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from ontogeny._schema.base import Assumption, Notice

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Command:
    name: str


@dataclass(frozen=True)
class Input:
    """A file or folder that the command reads, and so must not write to."""

    path: Path

    @classmethod
    def at(cls, path: Path) -> "Input":
        return cls(Path(os.path.realpath(path)))


@dataclass(frozen=True)
class DataFolder:
    """A folder whose files are rows or documents, so that --redact hides their names."""

    path: Path


@dataclass(frozen=True)
class Name:
    """The name of a column, which --redact leaves in messages."""

    text: str


Note = Notice | Assumption | Command | Input | DataFolder | Name
_notes: ContextVar[dict[Note, None]] = ContextVar("notes")


def taking_notes(command: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Outside such a command, and so in its workers, notes are dropped."""

    @wraps(command)
    def noting(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        token = _notes.set({Command(command.__name__): None})
        try:
            return command(*arguments, **keywords)
        finally:
            _notes.reset(token)

    return noting


@contextmanager
def unheard() -> Iterator[None]:
    """For a second reading of what has been read with notes."""
    token = _notes.set({})
    try:
        yield
    finally:
        _notes.reset(token)


def warn(code: str, message: str) -> None:
    _notes.get({})[Notice(code=code, message=message)] = None


def assume(about: str, assumed: str, remedy: str, *, doubt: str | None = None) -> None:
    """Record a guess. One that no check could settle is also a warning, with `doubt` as its code."""
    _notes.get({})[Assumption(about=about, assumed=assumed, remedy=remedy)] = None
    if doubt is not None:
        warn(doubt, f"{assumed} {remedy}")


def as_input(path: Path) -> Path:
    _notes.get({})[Input.at(path)] = None
    return path


def note(*notes: Note) -> None:
    _notes.get({}).update(dict.fromkeys(notes))


def noted(kind: type[Value]) -> tuple[Value, ...]:
    """Each note once, in the order in which it was first made."""
    return tuple(each for each in _notes.get({}) if isinstance(each, kind))
