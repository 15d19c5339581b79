"""Tables for people, and tables for programs."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Column(NamedTuple):
    title: str
    kind: Literal["certificate", "estimate", "diagnostic"] | None = None
    """What sort of number the column holds. None for text."""


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[Column]
    rows: list[list[str]]
    notes: list[str]
    folded: bool = False


@dataclass(frozen=True)
class Records:
    schema: dict[str, type]
    rows: list[tuple[Any, ...]]
