"""Pairs of texts, of which a language model should find the first the likelier."""

from dataclasses import replace
from typing import Any

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._data.files import name_of
from ontogeny._data.labelled_tables import Columns
from ontogeny._data.records import fields_of, read_records
from ontogeny._errors import InputError
from ontogeny._models.pretrained import context_of
from ontogeny._schema.options import LONGEST_ROW
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Splits
from ontogeny._tasks.causal import Causal
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.queries import Row

_SIDES = (("sentence_good", "sentence_bad"), ("chosen", "rejected"))
_MOST_PAIRS = 4000


def read_pairs(splits: Splits, inputs: Inputs, data: Any, role: str) -> Examples | None:
    """Two rows for each pair, one after the other. None if the data holds no pairs."""
    fields = fields_of(data, role)
    if (sides := next((each for each in _SIDES if set(each) <= set(fields)), None)) is None:
        return None
    if not isinstance(task := splits.task, Causal):
        raise InputError(
            "it holds pairs, which only a causal language model can compare.",
            "Leave it out.",
            name_of(data, role),
        )
    used = (*sides, *["prompt"] * ("prompt" in fields))
    records = read_records(data, role, used, stream(inputs.options.seed, "pairs"))[:_MOST_PAIRS]
    doubled = records[np.repeat(np.arange(len(records)), 2)]
    texts = [doubled.field(index, sides[index % 2]) for index in range(len(doubled))]
    if "prompt" in used or not isinstance(texts[0], str):
        key = "completion" if "prompt" in used else "messages"
        items: list[Any] = [
            {"prompt": item.get("prompt"), key: text} for item, text in zip(doubled.items, texts, strict=True)
        ]
        answering = replace(
            inputs, options=inputs.options.model_copy(update={"loss_on": "completion", "text_column": None})
        )
        rows = task.rows_in(replace(doubled, items=items, used=(*used[2:], key)), answering)
    else:
        encoded = inputs.tokenizer.backend(list(map(str, texts)), add_special_tokens=False)["input_ids"]
        rows = [
            Row(ids, ids) for ids in (np.array([*inputs.tokenizer.prefix, *each], int) for each in encoded)
        ]
    rows = task.asked([task.cut(row, context_of(inputs.first.model) or LONGEST_ROW) for row in rows])
    for index, row in enumerate(rows):
        task.check_ids(row, inputs, doubled.place(index))
        if not (row.labels >= 0).any():
            raise InputError(
                f"its {sides[index % 2]!r} has no token to score.",
                "Mend or remove the pair.",
                doubled.place(index),
            )
    return Examples.of_rows(
        records.name, [row.ids for row in rows], [row.labels for row in rows], **doubled.carried(Columns())
    )
