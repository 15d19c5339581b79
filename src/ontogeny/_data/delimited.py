"""CSV and TSV files as people save them, with every cell as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from ontogeny._data.files import MAX_LINE_CHARACTERS, encoding_of, kind_of, lines_of, open_bytes, open_text
from ontogeny._errors import InputError

LINE = "\0line"
"""The column that holds each row's line in its file."""
MOST_COLUMNS = 100_000

_LARGE_FILE = 1 << 24
_HEAD_LINES = 200
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool
    padded: bool
    """Whether a space follows each separator. Elsewhere a leading space belongs to the cell."""
    header_line: int
    names: list[str]


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(MAX_LINE_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


@_long_cells()
def read_delimited(path: Path) -> tuple[pl.LazyFrame, str]:
    """The rows and their separator. A large file is scanned by polars; any other is read line by line."""
    layout = layout_of(path)
    with open_bytes(path) as content:
        is_large = content.seekable() and path.stat().st_size > _LARGE_FILE
    plain = is_large and not layout.padded and encoding_of(path).startswith("utf-8")
    scanned = _scanned(path, layout) if plain else None
    return (_read(path, layout) if scanned is None else scanned), layout.separator


@_long_cells()
def layout_of(path: Path) -> Layout:
    head = list(islice(lines_of(path), _HEAD_LINES))
    if not "".join(head).strip():
        raise InputError("it is empty.", "Give a table with a header row.", path)
    separator = _separator(head, "\t,;" if kind_of(path) == ".tsv" else "\t;,|")
    quoted = separator != "\t" or _quotes_are_sound(path)
    rows = [
        (line, cells) for line, cells in _rows(head, separator, quoted, strict=False) if _is_content(cells)
    ]
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    filled = max((sum(map(bool, cells)) for _, cells in rows if len(cells) == width), default=0)
    for line, cells in rows:
        # A title above the header fills fewer cells than the rows do. An index column has no name.
        if len(cells) >= width - 1 and sum(map(bool, cells)) >= max(filled - 1, min(filled, 2)):
            if len(cells) > MOST_COLUMNS:
                raise InputError(f"it has more than {MOST_COLUMNS:,} columns.", "Save it as .npz.", path)
            padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            return Layout(separator, quoted, padded, line, _names([""] * (width - len(cells)) + cells))
    raise InputError("no header row was found.", "Start the table with the names of its columns.", path)


def _separator(head: list[str], candidates: str) -> str:
    """A tab for a table of one column."""
    text = re.sub(r'(?<![^\t;,| \n])"(?:[^"]|"")*+"', "text", "".join(head))
    lines = [line for line in text.split("\n") if _is_content([line])]
    has_title = len(lines) > 2 and text.startswith(f"{lines[0]}\n\n")
    body = [line for line in lines[has_title:] if any(each in line for each in candidates)]
    found = sorted(
        candidates, key=lambda each: (-sum(each in line for line in body), -"".join(body[:1]).count(each))
    )
    is_plain = len({line.count(found[0]) for line in body}) < 2
    sniffed = "" if is_plain else _sniffed(body)
    separator = sniffed if sniffed in found and sniffed in body[0] else found[0]
    rows = [line.split(separator) for line in lines]
    cut = [cells for cells in rows if len(cells) > 1]
    # Under a header that it leaves whole, a separator may cut only some texts, or decimal commas.
    is_decimal = bool(cut) and len(cut[0]) == 2 and cut[0][1].strip().isdigit()
    return "\t" if rows and len(rows[0]) == 1 and (is_decimal or len(cut) < len(rows) / 2) else separator


def _sniffed(lines: list[str]) -> str:
    import duckdb

    with TemporaryDirectory() as folder, duckdb.connect() as database, suppress(duckdb.InvalidInputException):
        (sample := Path(folder, "sample.csv")).write_text("\n".join(lines), encoding="utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, skip = 0, quote = '', comment = '')"
        return str(database.execute(query, [str(sample)]).fetchall()[0][0])
    return ""


def _is_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells)) and not cells[0].startswith(("# ", "sep="))


def _quotes_are_sound(path: Path) -> bool:
    """In a TSV a quote may be plain text. If every line has all its tabs, no quote joins two lines."""
    with open_text(path) as handle:
        if not any('"' in block for block in iter(lambda: handle.read(1 << 20), "")):
            return False
    tabs = {line.count("\t") for line in lines_of(path) if "\t" in line}
    try:
        rows = list(_rows((line for line in lines_of(path) if '"' in line or len(tabs) > 1), "\t", True))
    except csv.Error:
        return False
    return len(tabs) > 1 or all(len(cells) - 1 in (*tabs, 0) for _, cells in rows)


def _rows(
    lines: Iterable[str], separator: str, quoted: bool, strict: bool = True, padded: bool = False
) -> Iterator[tuple[int, list[str]]]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=padded)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(line) from error


def _names(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for index, cell in enumerate(cells, start=1):
        name = " ".join(cell.split()).strip('"') or f"Unnamed: {index}"
        names[f"{name} (column {index})" if name in names else name] = None
    return list(names)


def _read(path: Path, layout: Layout) -> pl.LazyFrame:
    width, schema = len(layout.names), dict.fromkeys(layout.names, pl.String)

    def checked() -> Iterator[tuple[int, list[str]]]:
        for line, cells in _rows(lines_of(path), layout.separator, layout.quoted, padded=layout.padded):
            if line <= layout.header_line or not "".join(cells).strip(" \t\xa0\x1a"):
                continue
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    cause = f"the row has {len(cells)} cells, where the header has {width}."
                    remedy = f"Mend or remove it. A cell that holds {layout.separator!r} needs quotes."
                    raise InputError(cause, remedy, f"{path}, line {line}")
                cells = cells[:width]
            yield line, cells

    rows, parts = checked(), [pl.DataFrame(schema={**schema, LINE: pl.Int64})]
    try:
        while chunk := list(islice(rows, 1 + _CELLS_AT_ONCE // width)):
            frame = pl.DataFrame([cells for _, cells in chunk], schema=schema, orient="row")
            parts.append(frame.with_columns(pl.Series(LINE, [line for line, _ in chunk], dtype=pl.Int64)))
    except csv.Error as error:
        remedy = 'Close it, and write a quote inside a quoted cell as "".'
        raise InputError("a quote is opened and not closed.", remedy, f"{path}, line {error}") from error
    return pl.concat(parts).lazy()


def _scanned(path: Path, layout: Layout) -> pl.LazyFrame | None:
    """None unless every row is whole, so that anything odd is left to the reader that can name its line."""
    frame = pl.scan_csv(
        path,
        has_header=False,
        separator=layout.separator,
        quote_char='"' if layout.quoted else None,
        skip_lines=layout.header_line,
        schema=dict.fromkeys(layout.names, pl.String),
        row_index_name=LINE,
        row_index_offset=layout.header_line + 1,
        glob=False,
    )
    cells = pl.exclude(LINE)
    blank, last_empty = pl.all_horizontal(cells.is_null()), pl.col(layout.names[-1]).is_null()
    try:
        blanks, empties = frame.select(a=blank.sum(), b=last_empty.sum()).collect(engine="streaming").row(0)
    except pl.exceptions.PolarsError:
        return None
    # Without the filter, polars parses only the columns that are asked for.
    return None if empties > blanks else frame.filter(~blank) if blanks else frame
