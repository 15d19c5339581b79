"""Rows under the user's own ids: as many training rows as can be afforded, and held-out rows by name."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._data.records import MOST_RECORDS, Records, fields_of, named_among, read_records
from ontogeny._data.text.budget import DEFAULT_LENGTH
from ontogeny._data.text.passages import passages_of
from ontogeny._data.text.tokens import Tokens
from ontogeny._errors import InputError
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.text.passages import Cutting
from ontogeny._tasks.text.rows import examples_in

_LARGER, _LARGER_FOR_SMALL_MODELS, _SMALL_MODEL = 4, 64, 5_000_000
"""How many times a profile's budget is spent. A row that is not scored cannot be found."""
_CHARACTERS_PER_TOKEN = 4


class TrainingRows(NamedTuple):
    examples: Examples
    """A row that training split, or that is scored in passages, has several examples."""
    total: int | None
    """How many rows the data has. None for plain text that was sampled."""


def training_rows(splits: Splits, inputs: Inputs) -> TrainingRows:
    """All rows of --train or, if there are too many, a uniform sample."""
    asked = inputs.options.sequences
    if splits.task.scores_examples:
        return TrainingRows(splits.all_train[: asked or _LARGER * splits.budget], len(splits.all_train))
    larger = _LARGER_FOR_SMALL_MODELS if inputs.first.parameters < _SMALL_MODEL else _LARGER
    tokens, (data, role) = larger * inputs.scored_tokens, inputs.given[0]
    if splits.layout == "alignment":
        chosen = splits.all_train[: asked or max(tokens // splits.all_train.x.shape[1], 1)]
        return TrainingRows(replace(chosen, name=splits.tokens[0].name), None)
    if splits.records and (records := splits.records[0]):
        if (asked or 0) > len(records) < records.copies.total():
            records = _read(inputs, 0, records.used)
        read = splits.all_train
        lengths = (read.x >= 0).sum(axis=1) if read.lengths is None else read.lengths
        count = asked or max(round(tokens / lengths.mean()), len(splits.test))
        return TrainingRows(_examples_in(splits, inputs, records[:count]), records.copies.total())
    if documents := _documents(inputs, 0):
        characters = np.cumsum([len(item[documents.used[0]]) for item in documents.items])
        count = asked or 1 + int(np.searchsorted(characters, _CHARACTERS_PER_TOKEN * tokens))
        return TrainingRows(_each_apart(splits, inputs, documents[:count]), documents.copies.total())
    passages = asked or tokens // DEFAULT_LENGTH
    corpus = inputs.tokens(data, role, passages * (inputs.options.length or DEFAULT_LENGTH))
    examples, share = Cutting(splits.task, inputs, corpus).examples(passages, role)
    is_whole = share == 1 and not corpus.sampled
    return TrainingRows(examples, len(np.unique(examples.rows)) if is_whole else None)


def held_out_ids(splits: Splits, inputs: Inputs) -> dict[str, list[int]]:
    """For each id of a held-out row, the places that `held_out_at` takes.

    A row without an id of the user's is known by its place, such as test.csv:12, and by its number from 0.
    """
    rows = splits.pool
    if records := _held_out_records(splits, inputs):
        carried = records.carried(inputs.options.columns)
        rows = Examples(records.name, "ids", records.rows, records.rows, **carried)
    found: dict[str, list[int]] = {}
    for place in range(len(rows)):
        for name in [rows.id_of(place)] + [str(rows.rows[place])] * (rows.ids is None):
            found.setdefault(name, []).append(place)
    return found


def held_out_at(splits: Splits, inputs: Inputs, places: np.ndarray) -> Examples:
    if not (records := _held_out_records(splits, inputs)):
        return splits.pool[places]
    if splits.records and splits.records[-1]:
        return _examples_in(splits, inputs, records[places])
    return _each_apart(splits, inputs, records[places])


def _examples_in(splits: Splits, inputs: Inputs, records: Records) -> Examples:
    if not splits.task.compares_pairs:
        return examples_in(splits.task, inputs, records)
    if (pairs := splits.task.examples_in(inputs, records)) is None:
        raise InputError("these pairs are too long to be scored.", "Raise --length.", records.name)
    return pairs


def _held_out_records(splits: Splits, inputs: Inputs) -> Records | None:
    if splits.task.scores_examples:
        return None
    return (splits.records and splits.records[-1]) or _documents(inputs, 1)


def _read(inputs: Inputs, side: int, fields: tuple[str, ...]) -> Records:
    (data, role), options = inputs.given[side], inputs.options
    rng = stream(options.seed, "records", role)
    return read_records(data, role, fields, rng, whole=(options.sequences or 0) > MOST_RECORDS)


def _documents(inputs: Inputs, side: int) -> Records | None:
    """The records with text of the training corpus (side 0) or the held-out one, if it has records."""
    if not (text := named_among(fields_of(*inputs.given[side]), [inputs.options.text_column or "text"])):
        return None
    records = inputs.readings.get(("documents", side), lambda: _read(inputs, side, text))
    texts = [item.get(text[0]) for item in records.items]
    return records[np.array([isinstance(each, str) and bool(each.strip()) for each in texts])]


def _each_apart(splits: Splits, inputs: Inputs, documents: Records) -> Examples:
    """The documents in rows of their own, so that a row has one id and one source."""
    passages = list(passages_of(item[documents.used[0]] for item in documents.items))
    corpus = Tokens.of_text(documents.name, passages, inputs.tokenizer, inputs.sources.cache)
    cutting = Cutting(splits.task, replace(inputs, setup=replace(inputs.setup, lines=False)), corpus)
    cutting.packed = False
    examples = cutting.examples(len(corpus.ids), documents.name)[0]
    return replace(examples, **documents[examples.rows].carried(inputs.options.columns))
