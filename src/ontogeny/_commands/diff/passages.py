"""Documents cut at the same characters for two language models, whatever their tokenizers."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ontogeny._data.files.reading import existing_path, name_of
from ontogeny._data.labelled.encoded import IGNORED
from ontogeny._data.records import fields_of, read_records
from ontogeny._data.text.alignments import is_alignment
from ontogeny._data.text.budget import DEFAULT_LENGTH
from ontogeny._data.text.passages import read_passages, sample_passages
from ontogeny._data.text.token_files import stored_ids
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._models.loading.pretrained import context_of
from ontogeny._stats.sampling import pick, stream
from ontogeny._tasks.inputs import DataOptions, Inputs
from ontogeny._tasks.language.causal import Causal

Document = tuple[str, dict[str, Any]]
"""Its text, and its other fields."""

GROUP = "passages of"
"""The field of a passage that says which others it hangs together with."""
_CHARACTERS_READ = 1 << 20
_CHARACTERS_PER_TOKEN = 8
_FEWEST_DOCUMENTS = 20
_STRETCH = 4
_FEWEST_KEPT = 2000


def text_field(data: Any, role: str, options: DataOptions) -> str | None:
    """Of records that are read as a corpus."""
    fields, column = fields_of(data, role), (options.text_column or "text").lower()
    named = (name for name in fields if name.strip().lower() == column)
    return None if Causal.takes(fields, options) else next(named, None)


def documents_in(data: Any, role: str, options: DataOptions) -> list[Document]:
    """A sample in the order of the file. Empty if the data is no corpus of text."""
    rng, name = stream(options.seed, "documents"), Path(name_of(data, role)).name.removeprefix("--")
    if text := text_field(data, role, options):
        records = read_records(data, role, (text,), rng)
        carried = records.carried(options.columns)
        places = [
            f"{name}:{each}" if records.unit == "line" else f"{name}[{each}]" for each in records.numbers
        ]
        ids = places if carried["ids"] is None else carried["ids"]
        count = 1 + np.cumsum([len(each.get(text) or "") for each in records.items]).searchsorted(
            _CHARACTERS_READ
        )
        return [
            (
                records.items[index].get(text) or "",
                {column: cells[index] for column, cells in carried["other"].items()}
                | {options.id_column or "id": ids[index]},
            )
            for index in np.argsort(records.rows[: max(int(count), _FEWEST_KEPT)])
        ]
    if fields_of(data, role):
        return []
    if isinstance(data, str | os.PathLike):
        if stored_ids(path := existing_path(data, role), 1, rng) or is_alignment(path):
            return []
        kept, _ = sample_passages(read_passages(path, options.text_column), _CHARACTERS_READ, rng)
        return [(each.text, {}) for each in kept]
    if isinstance(data, Sequence) and all(isinstance(each, str) for each in data):
        chosen = np.sort(pick(len(data), _FEWEST_KEPT, rng))
        return [(data[index], {"id": f"{name}[{index}]"}) for index in chosen]
    return []


def as_passages(documents: list[Document], both: Sequence[Inputs], name: str) -> list[list[dict[str, Any]]]:
    """For each model, records of token ids. Those at one place spell one text, all of which is scored."""
    options, tokenizers = both[0].options, [each.tokenizer for each in both]
    starts = list(map(_start, tokenizers))
    length = min(
        filter(None, [options.length or DEFAULT_LENGTH, *(context_of(each.first.model) for each in both)])
    )
    room = length - max(map(len, starts))
    size = _CHARACTERS_PER_TOKEN * max(room, 1)
    blocks = [(number, block) for number, (text, _) in enumerate(documents) for block in _blocks(text, size)]
    chosen = pick(len(blocks), max(options.sequences or 0, _FEWEST_KEPT), stream(options.seed, "passages"))
    sides: list[list[dict[str, Any]]] = [[] for _ in both]
    for index in np.sort(chosen).tolist():
        number, block = blocks[index]
        for encoded in _fitting(block, tokenizers, room):
            group = number if len(documents) >= _FEWEST_DOCUMENTS else len(sides[0]) // _STRETCH
            fields = {"id": f"{name}, passage {len(sides[0]) + 1}", **documents[number][1], GROUP: group}
            if options.id_column not in (None, "id"):
                del fields["id"]
            for side, start, ids in zip(sides, starts, encoded, strict=True):
                side.append(fields | {"input_ids": start + ids, "labels": [IGNORED] * len(start) + ids})
    if not sides[0]:
        raise InputError("it has no text that both models can read.", "Check the data, and --length.", name)
    return sides


def _start(tokenizer: Tokenizer) -> list[int]:
    """Something must stand before the first token, or each model would be spared other bytes."""
    marks = [
        each for each in (tokenizer.backend.bos_token_id, tokenizer.backend.eos_token_id) if each is not None
    ]
    return list(tokenizer.prefix) or marks[:1] or _ids(tokenizer, "\n") or _ids(tokenizer, ".")


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    return list(tokenizer.backend(text, add_special_tokens=False, verbose=False)["input_ids"])


def _blocks(text: str, size: int) -> Iterator[str]:
    """Cut where tokenizers cut anyway: between a word and the white space after it."""
    text = text.encode(errors="replace").decode()
    return (each[0] for each in re.finditer(rf"(?s).{{1,{size}}}(?:\Z|(?<=\S)(?=\s))|.{{1,{size}}}", text))


def _fitting(text: str, tokenizers: Sequence[Tokenizer], room: int) -> Iterator[list[list[int]]]:
    encoded = [_ids(each, text) for each in tokenizers]
    if (longest := max(map(len, encoded))) <= room:
        yield from [encoded] * all(encoded)
    elif len(text) > 1:
        for block in _blocks(text, max(1, len(text) * max(room, 1) // (longest + 1))):
            yield from _fitting(block, tokenizers, room)
