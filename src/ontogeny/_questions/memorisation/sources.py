"""All of the training data as one stream of symbols, and the model's rows at places in it.

Text is read as bytes, since it would take far too long to make tokens of all of it.
"""

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._data.files.arrays import as_numpy
from ontogeny._data.files.data_sets import opened
from ontogeny._data.files.folders import files_in
from ontogeny._data.labelled.encoded import IGNORED
from ontogeny._data.records import Records, located_records
from ontogeny._data.text.passages import Passage
from ontogeny._data.text.token_files import shards_of
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._data.text.tokens import Tokens, all_passages
from ontogeny._questions.memorisation.repeats import BLOCK
from ontogeny._runtime.notes import unheard
from ontogeny._stats.sampling import pick
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.base import TokenTask
from ontogeny._tasks.language.queries import Row
from ontogeny._tasks.text.rows import examples_in

_WINDOW_BYTES = 32
_LONGEST_WORD = 12
_UNKNOWN_SIZE = 1 << 28


class Candidate(NamedTuple):
    id: str
    row: Row


class Search(NamedTuple):
    places: np.ndarray
    """Of repeats, the commonest first."""
    most: int
    """Rows. A quarter is kept for the random ones."""
    size: int
    rng: np.random.Generator


class Source(ABC):
    width: int
    """Of a window, in symbols."""
    rough_size: int
    reach: int
    """A row that is taken at a place holds about so many symbols from there on."""

    @abstractmethod
    def pieces(self) -> Iterator[np.ndarray]: ...

    @abstractmethod
    def symbols(self, ids: np.ndarray) -> np.ndarray:
        """Tokens as they would stand in the stream."""

    @abstractmethod
    def rows(self, search: Search, inputs: Inputs) -> tuple[list[Candidate], float]:
        """At the places of repeats and then at random, and their share of the data."""

    def place_of(self, passage: np.ndarray, row: str) -> str:
        """Where the user finds these tokens of the row with this id."""
        return row


class TokenSource(Source):
    def __init__(self, task: TokenTask, name: str, arrays: list[np.ndarray], length: int, width: int) -> None:
        self.task, self.name, self.arrays, self.length, self.width = task, name, arrays, length, width
        self.rough_size, self.is_stream = sum(each.size for each in arrays), arrays[0].ndim == 1
        self.stride = length if self.is_stream else arrays[0].shape[1]
        self.starts = np.cumsum([0, *(each.size for each in arrays)])
        self.reach = max(length // 2, 1) if self.is_stream else 1

    def pieces(self) -> Iterator[np.ndarray]:
        for array in self.arrays:
            yield from pieces_of(array)

    def symbols(self, ids: np.ndarray) -> np.ndarray:
        return ids

    def rows(self, search: Search, inputs: Inputs) -> tuple[list[Candidate], float]:
        places, most, _, rng = search
        count = self.rough_size // self.stride
        found = [(place // self.stride, place - self.length // 4) for place in places.tolist()]
        if not self.is_stream:
            found = [(row, row * self.stride) for row, _ in found]
        found = list(dict.fromkeys(found))[: 3 * most // 4]
        sample = [(row, row * self.stride) for row in pick(count, most, rng).tolist()]
        found = list(dict.fromkeys(found + sample))[: most if count > most else None]
        rows = [(f"{self.name}[{row}]", self._at(start)) for row, start in found]
        rows = [each for each in rows if len(each[1]) == self.length]
        return _framed(self.task, rows), len(rows) / count

    def _at(self, start: int) -> np.ndarray:
        index = np.searchsorted(self.starts, max(start, 0), side="right") - 1
        array, start = self.arrays[index], max(start - self.starts[index], 0)
        if self.is_stream:
            ids = np.array(array[: start + self.length][-self.length :], np.int64)
        else:
            ids = np.array(array[start // self.stride, : self.length], np.int64)
        _let_go(array)
        return ids


class ShortTextSource(TokenSource):
    """All of it was made into tokens. Their rows mean nothing to the user, who has the text."""

    def __init__(self, task: TokenTask, inputs: Inputs, tokens: Tokens, length: int, width: int) -> None:
        super().__init__(task, _short(tokens.name), [tokens.ids], length, width)
        self.text = TextSource(task, inputs, tokens, length)

    def place_of(self, passage: np.ndarray, row: str) -> str:
        ends = np.flatnonzero(passage == self.text.tokenizer.backend.eos_token_id)
        longest = max(np.split(passage, np.sort(np.r_[ends, ends + 1])), key=len)
        spelled = self.text.tokenizer.decode(longest).strip("\ufffd ")
        wanted = _bytes(spelled).tobytes()
        places = (name_at(text.find(wanted)) for text, name_at in self._whole if wanted in text)
        return next(places, f"the rows of tokens of {row}")

    @cached_property
    def _whole(self) -> list[tuple[bytes, Callable[[int], str]]]:
        with unheard():
            return list(self.text.named())


class TextSource(Source):
    width = _WINDOW_BYTES

    def __init__(self, task: TokenTask, inputs: Inputs, tokens: Tokens, length: int) -> None:
        self.task, self.length, self.name = task, length, _short(tokens.name)
        self.data, self.column = inputs.sources.train, inputs.options.text_column
        self.tokenizer: Tokenizer = inputs.tokenizer
        self.rough_size = sum(each.stat().st_size for each in files_of(self.data)) or _UNKNOWN_SIZE
        start = tokens.ids[:BLOCK]
        self.row_bytes = len(self.symbols(start)) / len(start) * length
        self.reach = max(int(self.row_bytes / 2), 1)

    def pieces(self) -> Iterator[np.ndarray]:
        return (_bytes(passage.text) for passage in self._passages())

    def symbols(self, ids: np.ndarray) -> np.ndarray:
        return _bytes(self.tokenizer.decode(ids))

    def rows(self, search: Search, inputs: Inputs) -> tuple[list[Candidate], float]:
        places, most, size, rng = search
        places = np.r_[places[: 3 * most // 4], pick(size, most, rng)][:most]
        ordered, found, start = np.sort(places), {}, 0
        for text, name_at in self.named():
            for place in ordered[slice(*ordered.searchsorted([start, start + len(text)]))].tolist():
                first, ids = self._around(text, place - start)
                found[place] = name_at(first), ids
            start += len(text)
        rows = dict(found[place] for place in places.tolist() if place in found and len(found[place][1]) > 1)
        share = sum(map(len, rows.values())) / self.length * self.row_bytes / size
        return [self._filled(each) for each in _framed(self.task, list(rows.items()))], share

    def named(self) -> Iterator[tuple[bytes, Callable[[int], str]]]:
        """Each passage, and what to call a place in it."""
        document, offset = -1, 0
        for passage in self._passages():
            text = _bytes(passage.text).tobytes()
            document, offset = (document + 1, 0) if passage.starts_document else (document, offset)
            yield text, partial(self._name, document, offset)
            offset += len(text)

    def _name(self, document: int, offset: int, place: int) -> str:
        return f"{self.name}, document {document}, byte {offset + place}"

    def _filled(self, short: Candidate) -> Candidate:
        """Some models take rows of one length only."""
        (ids, labels), gap = short.row, (0, self.length + self.task.special_tokens - len(short.row.ids))
        return Candidate(short.id, Row(np.pad(ids, gap), np.pad(labels, gap, constant_values=IGNORED)))

    def _passages(self) -> Iterator[Passage]:
        return iter(all_passages(opened(self.data, "--train"), "--train", self.column, self.name) or ())

    def _around(self, text: bytes, place: int) -> tuple[int, np.ndarray]:
        """Where its row starts, which is before a word if one is near, and the row."""
        start = max(int(min(place - self.row_bytes / 4, len(text) - self.row_bytes)), 0)
        start = max(text.rfind(b" ", max(start - _LONGEST_WORD, 0), start), 0) or start
        part = text[start : start + int(2 * self.row_bytes)].decode(errors="ignore")
        return start, self.tokenizer.encode([Passage(part, starts_document=True)])[: self.length]


class RecordSource(Source):
    reach = 1

    def __init__(
        self, task: TokenTask, inputs: Inputs, records: Records, sample: Examples, width: int
    ) -> None:
        self.sample = sample
        self.task, self.records, self.data = task, records, inputs.as_records(inputs.sources.train, "--train")
        self.is_encoded = "input_ids" in records.used
        self.width = width if self.is_encoded else _WINDOW_BYTES
        usual = np.mean([len(self._piece(each)) for each in records.items[:256]])
        self.rough_size = int(usual * records.copies.total())

    def pieces(self) -> Iterator[np.ndarray]:
        return (self._piece(record) for *_, record in located_records(self.data, "--train"))

    def symbols(self, ids: np.ndarray) -> np.ndarray:
        return ids if self.is_encoded else _bytes(self.task.spell(ids))

    def rows(self, search: Search, inputs: Inputs) -> tuple[list[Candidate], float]:
        places, most, sample = search.places, search.most, self.sample
        found = {each.id: each for each in _candidates(self._repeated(places, 3 * most // 4, inputs))}
        rows = list((found | {each.id: each for each in _candidates(sample[:most])}).values())[:most]
        return rows, len(rows) / self.records.copies.total()

    def _repeated(self, places: np.ndarray, most: int, inputs: Inputs) -> Examples | None:
        if not len(places):
            return None
        ends = np.cumsum(np.fromiter(map(len, self.pieces()), int))
        # The middle of a window, since one may begin in the record before.
        wanted = list(dict.fromkeys(ends.searchsorted(places + self.width // 2, side="right").tolist()))[
            :most
        ]
        chosen, everything = set(wanted), enumerate(located_records(self.data, "--train"))
        found = {index: each for index, each in everything if index in chosen}
        rows, numbers, files, items = zip(*map(found.__getitem__, wanted), strict=True)
        arrays: dict[str, Any] = {"rows": np.array(rows), "numbers": np.array(numbers)}
        records = replace(self.records, items=list(items), files=np.array(files, object), **arrays)
        return examples_in(self.task, inputs, records)

    def _piece(self, record: Mapping[str, Any]) -> np.ndarray:
        if not self.is_encoded:
            return _bytes("".join(_strings([record.get(name) for name in self.records.used])))
        # A faulty record outside the sample that is scored has no passage to find.
        with suppress(ValueError, TypeError, IndexError, KeyError):
            ids, mask = as_numpy(record["input_ids"]).astype(np.int64), record.get("attention_mask")
            return np.ravel(ids if mask is None else ids[as_numpy(mask) != 0])
        return np.zeros(0, np.int64)


def corpus_source(task: TokenTask, inputs: Inputs, tokens: Tokens, length: int, width: int) -> Source:
    if tokens.sampled and tokens.from_text:
        return TextSource(task, inputs, tokens, length)
    if tokens.from_text:
        return ShortTextSource(task, inputs, tokens, length, width)
    arrays = shards_of(Path(inputs.sources.train).expanduser()) if tokens.sampled else [tokens.ids]
    return TokenSource(task, _short(tokens.name), arrays, length, width)


def files_of(data: Any) -> list[Path]:
    if not isinstance(data, str | os.PathLike) or not (path := Path(data).expanduser()).exists():
        return []
    return files_in(path) if path.is_dir() else [path]


def pieces_of(array: np.ndarray) -> Iterator[np.ndarray]:
    step = max(BLOCK // array[:1].size, 1) if array.size else 1
    for start in range(0, len(array), step):
        yield np.array(array[start : start + step]).ravel()
        _let_go(array)


def _let_go(array: np.ndarray) -> None:
    """What has been read of a mapped file would otherwise pile up."""
    is_shared = isinstance(array, np.memmap) and array.mode == "r"
    if is_shared and isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)


def _framed(task: TokenTask, rows: list[tuple[str, np.ndarray]]) -> list[Candidate]:
    return [
        Candidate(name, task.framed(ids[None])[0])
        for name, ids in rows
        if 0 <= ids.min() <= ids.max() < task.vocabulary
    ]


def _candidates(examples: Examples | None) -> Iterator[Candidate]:
    if examples is not None and examples.lengths is not None and examples.mask is not None:
        for index, length in enumerate(examples.lengths):
            labels = np.where(examples.mask[index], examples.y[index], IGNORED)
            yield Candidate(examples.id_of(index), Row(examples.x[index, :length], labels[:length]))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield f"{value}\n"
    elif isinstance(value, Mapping | list | tuple | np.ndarray):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(each)


def _bytes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(errors="replace"), np.uint8)


def _short(name: str) -> str:
    return Path(name).name.removeprefix("--")
