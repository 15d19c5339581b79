"""Rows that are token ids already, with their padding taken off."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from ontogeny._data.arrays import as_numpy, rows_in
from ontogeny._data.examples import PAIR, Examples
from ontogeny._data.labelled_tables import Columns
from ontogeny._data.records import Records
from ontogeny._errors import InputError
from ontogeny._runtime.notes import assume

IGNORED = -100
"""The label of a token that is no target."""
ENCODED = ("input_ids", "attention_mask", "token_type_ids", "labels")
_ROWS_INSPECTED = 10_000


def attended(records: Records, index: int, name: str) -> Int[np.ndarray, " length"]:
    """A field with a whole number for each token, at the tokens that `attention_mask` keeps."""
    values, mask = records.field(index, name), records.items[index].get("attention_mask")
    with suppress(ValueError, TypeError, IndexError):
        values = as_numpy(values).astype(np.int64, casting="same_kind")
        if values.ndim == 1 and len(values) == len(records.field(index, "input_ids")):
            return values if mask is None else values[as_numpy(mask) != 0]
    cause = f"{name!r} is not a list of whole numbers, one for each token."
    raise InputError(cause, "Give input_ids, attention_mask and labels one length.", records.place(index))


def padding_of(
    ids: Int[np.ndarray, "rows length"], known: Collection[int], end: int | None, name: str
) -> int | None:
    """The id that only ever stands in a run at one end of a row.

    `known` are the ids that the model and its tokenizer pad with. An end token that pads must repeat, and so
    must an id that nobody named.
    """
    rows = np.asarray(ids[:_ROWS_INSPECTED])
    values, counts = np.unique(rows[:, -1], return_counts=True)
    for pad in (*known, int(values[counts.argmax()])):
        is_pad = rows == pad
        runs, changes = is_pad.sum(axis=1), np.diff(is_pad.astype(np.int8), axis=1)
        trails, leads = (changes >= 0).all(), pad in known and (changes <= 0).all()
        certain = (pad in known and pad != end) or pad < 0
        if (
            runs.any()
            and (trails or leads)
            and (certain or (runs.max() > 1 and len(np.unique(runs)) > 2))
            and runs.min() < rows.shape[1]
        ):
            assumed = (
                f"In {name}, id {pad} is padding, since it stands only at the "
                f"{'ends' if trails else 'starts'} of rows. It is not scored."
            )
            remedy = "To say which tokens count, give input_ids with attention_mask or labels."
            assume(
                f"the padding of {name}",
                assumed,
                remedy,
                doubt=None if pad in known or pad < 0 else "padding_guessed",
            )
            return pad
    return None


@dataclass(frozen=True)
class Unpadded:
    """Rows of ids as records."""

    ids: Any
    pad: int | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        row = as_numpy(self.ids[index])
        return {"input_ids": row[row != self.pad]}


def as_records(data: Any, role: str, known: Callable[[], tuple[Collection[int], int | None]]) -> Any:
    """Rows of ids that are padded or differ in length, as records. Any other data is returned as it is."""
    ids = data
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".npy":
        with suppress(OSError, ValueError, EOFError):
            ids = np.lib.format.open_memmap(Path(data).expanduser(), mode="r")
    if (
        isinstance(ids, list)
        and ids
        and all(isinstance(row, list) or (hasattr(row, "dtype") and row.ndim == 1) for row in ids)
    ):
        if len(set(map(len, ids))) > 1:
            return Unpadded(ids) if all(as_numpy(row).dtype.kind in "iu" for row in ids[:10]) else data
        ids = np.array(list(map(as_numpy, ids)))
    if (
        getattr(ids, "ndim", 0) != 2
        or not hasattr(ids, "dtype")
        or (ids := as_numpy(ids)).dtype.kind not in "iu"
        or not ids.size
    ):
        return data
    pad = padding_of(ids, *known(), str(data) if isinstance(data, str | os.PathLike) else role)
    return data if pad is None else Unpadded(ids, pad)


def labelled_examples(records: Records, label: str, columns: Columns) -> Examples:
    """With one label a row. A row's ids, and its segments after PAIR, are spelled out as its text."""
    names = [name for name in ("input_ids", "token_type_ids") if name in records.used]
    x = [
        PAIR.join(" ".join(map(str, attended(records, index, name))) for name in names)
        for index in range(len(records))
    ]
    y = rows_in(
        [as_numpy(records.field(index, label)).tolist() for index in range(len(records))],
        f"{records.name}, {label}",
    )
    examples = Examples(
        records.name,
        "ids",
        np.array(x, dtype=object),
        y[:, 0] if y.shape[1:] == (1,) else y,
        **records.carried(columns),
    )
    return examples[np.argsort(examples.rows)]
