"""Rows of token ids back to the kind of data that they came from."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from jaxtyping import Int
from xopen import xopen

from ontogeny._data.files.reading import COMPRESSED, JSON_LINES, kind_of
from ontogeny._data.tables.sheets import as_sheet
from ontogeny._data.tables.sources import TABLES
from ontogeny._data.text.alignments import ALIGNMENT_KINDS, STOCKHOLM_KINDS
from ontogeny._data.text.tokenizer import Tokenizer, speller
from ontogeny._errors import InputError
from ontogeny._runtime.encodings import as_parquet

_ARRAY_KINDS = {".npy", ".bin"}


@dataclass(frozen=True)
class Spelling:
    """How ids are written: as an alignment's letters, as a tokenizer's text, or else as numbers."""

    letters: str | None = None
    tokenizer: Tokenizer | None = None

    @property
    def is_text(self) -> bool:
        return self.letters is not None or self.tokenizer is not None

    def show(self, row: Int[np.ndarray, " length"]) -> str:
        if self.letters is not None:
            return "".join(self.letters[token] for token in row)
        return speller(self.tokenizer)(row)

    def suffix_like(self, name: str) -> str:
        """The suffix of the file `name` if it suits these rows, or else the usual one."""
        kind = kind_of(Path(name))
        if self.letters is not None:
            return kind if kind in ALIGNMENT_KINDS else ".fasta"
        if self.tokenizer is not None:
            return kind if kind in JSON_LINES | TABLES else ".txt"
        return kind if kind in _ARRAY_KINDS else ".npy"

    def check_target(self, path: Path, vocabulary: int) -> None:
        kind = kind_of(path)
        if (
            path.is_dir()
            or (kind in ALIGNMENT_KINDS and self.letters is None)
            or (kind not in _ARRAY_KINDS and not self.is_text)
            or (kind == ".bin" and vocabulary > 1 << 16)
        ):
            remedy = f"Give --save a file name that ends in {self.suffix_like('')}."
            raise InputError("these clones cannot be saved under this name.", remedy, path)

    def file_content(self, rows: Int[np.ndarray, "rows length"], path: Path, column: str | None) -> bytes:
        content = self._content(rows, kind_of(path), column or "text")
        if not (compressed := COMPRESSED.search(path.name)):
            return content
        with xopen(buffer := io.BytesIO(), "wb", threads=0, format=compressed[1].lower()) as packing:
            packing.write(content)
        return buffer.getvalue()

    def _content(self, rows: Int[np.ndarray, "rows length"], kind: str, column: str) -> bytes:
        if kind == ".bin":
            return rows.astype("<u2").tobytes()
        if kind == ".npy":
            buffer = io.BytesIO()
            np.save(buffer, rows)
            return buffer.getvalue()
        named = {f"clone_{number}": self.show(row) for number, row in enumerate(rows, start=1)}
        if kind in TABLES:
            return _table_file(column, list(named.values()), kind)
        if kind in JSON_LINES:
            lines = [json.dumps({column: text}) for text in named.values()]
        elif kind in STOCKHOLM_KINDS:
            lines = ["# STOCKHOLM 1.0", *(f"{name:<16} {text}" for name, text in named.items()), "//"]
        elif self.letters is not None:
            lines = [f">{name}\n{text}" for name, text in named.items()]
        else:
            lines = list(named.values())
        return "".join(f"{line}\n" for line in lines).encode()


def _table_file(column: str, texts: list[str], kind: str) -> bytes:
    frame = pl.DataFrame({column: texts})
    return as_parquet(frame) if kind == ".parquet" else as_sheet(frame, "\t" if kind == ".tsv" else ",")
