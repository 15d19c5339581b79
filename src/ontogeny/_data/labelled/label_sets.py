"""Several labels a row: as a matrix, or as a list of names or numbers in each cell."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ontogeny._data.examples import PAIR
from ontogeny._data.tables.columns import canonical

_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_NUMBERS = re.compile(r"[\d.\s]+")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9].*")


def label_sets(cells: Sequence[Any]) -> np.ndarray:
    """A matrix if every cell has one value from 0 to 1 for each label. Else each row's labels, PAIR apart."""
    marked = any(isinstance(cell, str) and re.search("[;|]", cell) for cell in cells)
    rows = [_items(cell, "[;|]" if marked else ",") for cell in cells]
    with suppress(ValueError):
        matrix = np.array([list(map(canonical, row)) for row in rows], dtype=float)
        if matrix.shape[1] > 1 and ((matrix >= 0) & (matrix <= 1)).all():
            return matrix
    return np.array(list(map(PAIR.join, rows)), dtype=object)


def labels_in(cell: object) -> list[str]:
    """Of one row of `label_sets`."""
    return list(filter(None, str(cell).split(PAIR)))


def is_multi_hot(y: np.ndarray) -> bool:
    """A matrix of 0 and 1 that does not just pick one class for each row."""
    return y.ndim == 2 and y.shape[1] > 1 and bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) != 1).any())


def look_like_sets(cells: Sequence[Any], names: Collection[str]) -> bool:
    """`names` are the model's. A comma may be part of a name or a number, so it parts only those."""
    if not cells or all(isinstance(cell, str) and cell.strip() in names for cell in cells):
        return False
    if (y := label_sets(cells)).ndim == 2:
        return is_multi_hot(y) and (bool(names) or any(map(_is_list, cells)))
    rows = list(map(labels_in, y))
    found = {label for row in rows for label in row}
    listed = any(map(_is_list, cells)) or found <= set(names)
    return listed and max(map(len, rows)) > 1 and not any(map(_FRACTION.fullmatch, found))


def _is_list(cell: Any) -> bool:
    return bool(re.search(r"^\s*\[|[;|]", cell)) if isinstance(cell, str) else bool(np.ndim(cell))


def _items(cell: Any, separator: str) -> list[str]:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple | set):
        return [str(item).strip() for item in cell]
    text = "" if cell is None else str(cell).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1].strip()
        if _QUOTED.match(text):
            return [double or single for double, single in _QUOTED.findall(text)]
        separator = r"\s" if _NUMBERS.fullmatch(text) else separator
    return [item.strip() for item in re.split(separator, text) if item.strip()]
