"""The summary that a command prints."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ontogeny._schema.base import Result
from ontogeny._views.diagnosis import items_of
from ontogeny._views.sections import View
from ontogeny._views.words import visible

_SEVERITIES = {"problem": "bold red", "caution": "yellow", "healthy": "green"}


def print_summary(result: Result, view: View, page: Path) -> None:
    console = Console()
    _print_answer(console, result, view)
    _print_grids(console, result, view)
    console.print(_text(f"\nReport: {page}"), soft_wrap=True)


def print_so_far(result: Result, view: View, page: Path | None) -> None:
    """On stderr, among the progress."""
    console = Console(stderr=True)
    _print_answer(console, result, view)
    written = f"Report so far: {page}\n" if page else ""
    console.print(_text(f"\n{written}The clones come next, and take longest.\n"), soft_wrap=True)


def _print_answer(console: Console, result: Result, view: View) -> None:
    console.print()
    sentences, items = view.sentences(result), items_of(result)
    console.print(_text(" ".join(sentences[:1] if items else sentences), "bold"))
    if items:
        listed = Table.grid(padding=(0, 2))
        for item in items:
            remedy = _text(f"\n{item.remedy} ({item.code})" * bool(item.remedy), "dim")
            listed.add_row(
                _text(item.severity, _SEVERITIES.get(item.severity, "")), _text(item.message) + remedy
            )
        console.print("", listed, *["", _text(" ".join(sentences[1:]))] * (len(sentences) > 1), sep="\n")


def _print_grids(console: Console, result: Result, view: View) -> None:
    for grid in view.grids(result):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for column in grid.columns:
            table.add_column(_text(column.title), justify="right" if column.kind else "left", overflow="fold")
        for row in grid.rows:
            table.add_row(*map(_text, row))
        console.print()
        console.print(_text(grid.title, "italic"))
        console.print(table)
        for note in grid.notes:
            console.print(_text(note, "dim"))


def print_aside(message: str) -> None:
    """On stderr, and unwrapped, so that a path can be copied."""
    Console(stderr=True, soft_wrap=True).print(_text(message))


def _text(text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text."""
    return Text(visible(text), style)
