"""Any corpus that a user may give, as token ids."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int

from ontogeny._data.files.arrays import as_numpy
from ontogeny._data.files.data_sets import opened
from ontogeny._data.files.reading import existing_path, name_of
from ontogeny._data.records import every_record
from ontogeny._data.text.alignments import is_alignment, read_alignment
from ontogeny._data.text.passages import Passage, passages_of, read_passages, sample_passages, text_in
from ontogeny._data.text.token_files import stored_ids
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._errors import InputError, describe
from ontogeny._runtime.cache import NO_CACHE, Cache
from ontogeny._schema.base import Notice

Data: TypeAlias = str | os.PathLike[str] | np.ndarray | Sequence[Any] | Any
"""A path, an array or tensor of token ids, or a list of texts."""

_CHARACTERS_PER_TOKEN = 5
_FEWEST_CHARACTERS = 1 << 22
_GIVE_IDS = "Give whole numbers: one long sequence, or one row for each sequence."


@dataclass(frozen=True)
class Tokens:
    name: str
    ids: Int[np.ndarray, " tokens"] | Int[np.ndarray, "rows length"]
    """A stream to be cut into rows, or rows to be taken as they are. It may be memory-mapped."""
    from_text: bool = False
    sampled: bool = False
    letters: str | None = None
    """For an alignment, the letter that each id stands for."""
    unknown_share: float = 0.0
    text: Sequence[Passage] = field(default=(), repr=False)
    """What the ids were made from."""
    starts: Int[np.ndarray, " documents"] = field(default_factory=lambda: np.zeros(1, int))
    """Where each document of that text starts in `ids`."""

    @classmethod
    def of_text(
        cls, name: str, text: Sequence[Passage], tokenizer: Tokenizer, cache: Cache, *, sampled: bool = False
    ) -> "Tokens":
        ids, starts = tokenizer.encode_documents(text, cache)
        return cls(name, ids, from_text=True, sampled=sampled, text=text, starts=starts)

    def count_lines(self) -> int:
        return sum(passage.text.count("\n") for passage in self.text)


def read_tokens(
    data: Data,
    role: str,
    *,
    tokenizer: Callable[[Sequence[Passage]], Tokenizer],
    wanted: int,
    column: str | None,
    rng: np.random.Generator,
    cache: Cache = NO_CACHE,
) -> Tokens:
    """Read `data`. Of a long text, only a sample of roughly `wanted` tokens is kept.

    `tokenizer` is called, with the text, only if there is text.
    """
    name, data = name_of(data, role), opened(data, role)
    if isinstance(data, str | os.PathLike):
        path = existing_path(data, role)
        if stored := stored_ids(path, wanted, rng):
            return Tokens(name, _checked(stored[0], name), sampled=stored[1])
        if is_alignment(path):
            found = read_alignment(path)
            return Tokens(name, found.codes, letters=found.letters, unknown_share=found.unknown_share)
    if (passages := all_passages(data, role, column, name)) is None:
        return Tokens(role, _checked(_as_array(data, role), role))
    kept, sampled = sample_passages(passages, max(wanted * _CHARACTERS_PER_TOKEN, _FEWEST_CHARACTERS), rng)
    if not any(passage.text.strip() for passage in kept):
        raise InputError("it is empty.", "Give a file with some text.", name)
    return Tokens.of_text(name, kept, tokenizer(kept), cache, sampled=sampled)


def all_passages(data: Any, role: str, column: str | None, name: str) -> Iterable[Passage] | None:
    """Of data that has been `opened`. None if it is not text."""
    if isinstance(data, str | os.PathLike):
        return read_passages(existing_path(data, role), column)
    if isinstance(data, Sequence) and all(isinstance(text, str) for text in data):
        return passages_of(data)
    if isinstance(next(every_record(data, role), (0, None))[1], str | Mapping):
        return passages_of(
            text_in(record, column or "text", f"{name}, row {row}")
            for row, record in every_record(data, role)
        )
    return None


def _as_array(data: Any, role: str) -> np.ndarray:
    try:
        return as_numpy(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"it is not an array ({describe(error)}).", _GIVE_IDS, role) from error


def _checked(ids: np.ndarray, name: str) -> np.ndarray:
    if ids.size == 0:
        raise InputError("it is empty.", _GIVE_IDS, name)
    if ids.dtype.kind not in "iu" or ids.ndim not in (1, 2):
        raise InputError(f"an array of {ids.dtype} with shape {ids.shape} is not token ids.", _GIVE_IDS, name)
    return ids


def alignment_notices(given: list[Tokens]) -> list[Notice]:
    return [
        Notice(
            code="unknown_symbols",
            message=f"{each.name}: {100 * each.unknown_share:.2g}% of its symbols are not among "
            f"{each.letters} and are read as gaps.",
        )
        for each in given
        if each.unknown_share
    ]
