"""Data in which one record is one row of tokens, at its own length, and only its targets count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from ontogeny._data.budget import DEFAULT_LENGTH, row_length
from ontogeny._data.corpus import FEWEST_HELD_OUT_ROWS, rows_of, take
from ontogeny._data.examples import Examples
from ontogeny._data.files import name_of
from ontogeny._data.records import Records, fields_of, read_records
from ontogeny._data.splits import halves, split_off
from ontogeny._data.tokens import Tokens
from ontogeny._data.writers import Spelling
from ontogeny._errors import InputError
from ontogeny._models.pretrained import context_of
from ontogeny._runtime.notes import warn
from ontogeny._schema.options import LONGEST_ROW
from ontogeny._schema.profile import DataUsed, ScoredExample
from ontogeny._stats.sampling import pick, stream
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import Inputs

if TYPE_CHECKING:
    from ontogeny._tasks.language import TokenTask

_FEWEST_ROWS, _ENOUGH_ROWS = 32, 200
_MOST_OVERSPENT = 4
"""Long rows may pass the budget of tokens by this factor, to be enough for a verdict."""
_ROWS_ENCODED = 2000
"""At least so many are read, for the baseline and the usual length."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RowSplits(Splits):
    task: "TokenTask"
    train: Examples
    """A sample of the source, without the real rows."""
    records: Sequence[Records | None]
    """Of the source and the held-out data, unless one is a corpus."""


def prepare_rows(kind: "type[TokenTask]", inputs: Inputs, given: list[tuple[Any, str]]) -> RowSplits:
    options, tokenizer = inputs.options, inputs.tokenizer_for_ids()
    task = kind.of(options, tokenizer, framed=False)
    spell = Spelling(tokenizer=tokenizer).show
    task = replace(task, batch_size=options.batch_size, spell=spell).sized(inputs)
    records = [records_for(task, inputs, data, role) for data, role in given]
    most = max(options.sequences or 0, _ROWS_ENCODED)
    train, *test = (
        examples_in(task, inputs, own[:most]) if own else corpus_rows(task, inputs, data, role, most)
        for own, (data, role) in zip(records, given, strict=True)
    )
    train, pool = (
        (train, test[0]) if test else split_off(train, 0.2, stream(options.seed, "rows"), by_class=False)
    )
    budget = options.sequences or affordable(pool, inputs)
    real, seen = pool[:budget], train[:budget] if inputs.sources.train is not None and test else None
    if len(real) < FEWEST_HELD_OUT_ROWS:
        raise InputError(
            f"it has fewer than {FEWEST_HELD_OUT_ROWS} rows with a target.", "Give more.", real.name
        )
    return RowSplits(
        task=task,
        real=real,
        structure=real.structure,
        chooses=halves(len(real), real.structure, options.seed),
        seen=seen,
        baseline=task.baseline(train, real),
        metric=task.metric(train),
        used=DataUsed(
            vocabulary=task.vocabulary,
            real_rows=len(real),
            real_rows_from=inputs.sources.real_rows_from(bool(test)),
            real_sampled=not test or len(real) < len(pool) or len(records[-1] or ()) > most,
            samples=[task.show(real, index).text for index in range(3)],
            examples=[
                ScoredExample(id=real.id_of(index), parts=task.as_scored(real, index)) for index in range(2)
            ],
            seen_rows=len(seen or ()),
            training_rows=records[0].copies.total() if records[0] else None,
        ),
        resolved={"sequences": len(real)},
        hashes={"fit_rows": train.key(), "real_rows": real.key()},
        train=train,
        records=records,
    )


def affordable(examples: Examples, inputs: Inputs) -> int:
    assert examples.lengths is not None
    rows = inputs.scored_tokens / examples.lengths.mean()
    return max(_FEWEST_ROWS, round(np.clip(_ENOUGH_ROWS, rows, _MOST_OVERSPENT * rows)))


def records_for(task: "TokenTask", inputs: Inputs, data: Any, role: str) -> Records | None:
    used = task.takes(fields_of(data, role), inputs.options)
    return read_records(data, role, used, stream(inputs.options.seed, "records", role)) if used else None


def examples_in(task: "TokenTask", inputs: Inputs, records: Records) -> Examples:
    longest = min(filter(None, (inputs.options.length, context_of(inputs.first.model), LONGEST_ROW)))
    whole, prompts = task.rows_with_prompts(records, inputs)
    cut = [task.cut(row, longest) for row in whole]
    if count := sum(
        sum(map(len, before)) > sum(map(len, after)) for before, after in zip(whole, cut, strict=True)
    ):
        warn(
            "rows_cut",
            f"{records.name}: {count:,} of {len(whole):,} rows are cut at {longest:,} tokens. If training "
            "cut them elsewhere, pass --length.",
        )
    rows = task.asked(cut)
    for index, row in enumerate(rows):
        task.check_ids(row, inputs, records.place(index))
    kept = np.array([len(row.ids) > 0 and (row.labels >= 0).any() for row in rows])
    if not kept.any():
        raise InputError("no row has a token to predict.", "Check the labels, and --length.", records.name)
    if empty := sorted(records.numbers[~kept]):
        named = ", ".join(map(str, empty[:10])) + ", ..." * (len(empty) > 10)
        warn(
            "rows_without_targets",
            f"{records.name}: these {records.unit}s have no token to predict, and are left out: {named}.",
        )
    ids, labels = zip(*compress(rows, kept), strict=True)
    examples = Examples.of_rows(records.name, ids, labels, **records[kept].carried(inputs.options.columns))
    return examples if prompts is None else _with_prompts(examples, list(compress(prompts, kept)))


def _with_prompts(examples: Examples, prompts: list[np.ndarray]) -> Examples:
    """Their tokens stand in `y` too, so that `prompt` can serve as a mask. Nothing predicts a first token."""
    prompt = np.zeros(examples.x.shape, bool)
    for row, own in zip(prompt, prompts, strict=True):
        row[1 : len(own)] = own[1 : len(row)]
    return replace(examples, prompt=prompt, y=np.where(prompt, examples.x, examples.y))


def corpus_rows(task: "TokenTask", inputs: Inputs, data: Any, role: str, most: int) -> Examples:
    """Up to so many rows that are cut from a corpus."""
    if not task.reads_corpus:
        raise InputError(
            f"it has nothing that a {task.name} model can be scored on.", task.needs, name_of(data, role)
        )
    tokens = inputs.tokens(data, role, most * (inputs.options.length or DEFAULT_LENGTH))
    if tokens.letters:
        raise InputError(
            "an alignment cannot be scored beside other data.", "Profile it on its own.", tokens.name
        )
    return token_rows(task, inputs, tokens, most)


def token_rows(task: "TokenTask", inputs: Inputs, tokens: Tokens, most: int) -> Examples:
    framing = task.of(inputs.options, inputs.tokenizer_for_ids(), framed=tokens.from_text)
    length = row_length(
        inputs.options.length, [tokens], framing.special_tokens, context_of(inputs.first.model)
    )
    rows = rows_of(tokens, length - framing.special_tokens, 1)
    places = pick(len(rows), most, stream(inputs.options.seed, "rows"))
    ids, labels = zip(*framing.framed(take(tokens, rows, places, task.vocabulary)), strict=True)
    return Examples.of_rows(
        tokens.name, ids, labels, rows=places, times=places if tokens.ids.ndim == 1 else None
    )
