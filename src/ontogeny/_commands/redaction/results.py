"""A result and its tables without the user's data."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import numpy as np
import polars as pl
from pydantic import BaseModel

from ontogeny._commands.redaction.fields import KEPT_ARRAYS, KEPT_COLUMNS, Rule, rule_of
from ontogeny._commands.redaction.messages import HIDDEN, without_data
from ontogeny._runtime.encodings import as_npz, as_parquet
from ontogeny._runtime.notes import Input, noted
from ontogeny._schema.base import Result
from ontogeny._views.words import shortened

_OUR_NAMES = {"", "train", "test", "role=prompt", "role=completion"}
_CONDITION = re.compile(r"(.*?(?:[=≠]| [>≤] ))(.*)", re.DOTALL)
_SHORTEST_ID = 4
"""A shorter id of an example is not looked for in messages, where it would match any small number."""
_LEAST_SHOWN = 16
"""Of a long name that a message cuts short."""


def is_redacted(result: Result) -> bool:
    return bool(result.provenance.settings.get("redact"))


def redacted_result(result: Result) -> Result:
    if is_redacted(result):
        return result
    settings = result.provenance.settings | {"redact": True}
    marked = result.model_copy(
        update={"provenance": result.provenance.model_copy(update={"settings": settings})}
    )
    return _Redaction(result).of(marked)


def redacted_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Tables keep their columns, so that programs still find them."""

    def table(content: io.BytesIO) -> bytes:
        frame = pl.read_parquet(content)
        private = {name: kind for name, kind in frame.schema.items() if name not in KEPT_COLUMNS}
        return as_parquet(frame.with_columns(**{name: pl.lit(None, kind) for name, kind in private.items()}))

    def arrays(content: io.BytesIO) -> bytes:
        return as_npz({name: each for name, each in np.load(content).items() if name in KEPT_ARRAYS})

    return {
        name: (arrays if name.endswith(".npz") else table)(io.BytesIO(each)) for name, each in files.items()
    }


class _Redaction:
    """A value gets one stand-in, in all fields and messages of the result."""

    def __init__(self, result: Result) -> None:
        texts = list(_texts(result))
        self.public = _OUR_NAMES | {text for rule, _, text in texts if rule is Rule.KEPT}
        self.public |= {f"class={each}" for each in getattr(getattr(result, "data", None), "classes", ())}
        self.stand_ins: dict[str, str] = {}
        self.counts = Counter[str]()
        for rule, _, text in texts:
            if rule is Rule.GROUP and text not in self.public and (found := _CONDITION.fullmatch(text)):
                self._number(text, found[1], " and …" * (" and " in found[2]))
            elif rule is Rule.GROUP:
                self.public.add(text)
        files = "|".join(map(re.escape, ("train", "test", *(each.path.name for each in noted(Input)))))
        self.place = re.compile(rf"({files})(:\d+|\[\d+\]|(, [a-z]+ \d+)+)")
        for rule, name, text in texts:
            if rule is Rule.ID and not self._is_public(text) and (name != "id" or len(text) >= _SHORTEST_ID):
                self.stand_ins.setdefault(text, HIDDEN)
        self.spellings = {shortened(text, len(text) * 6): each for text, each in self.stand_ins.items()}

    def of(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(self.of, value))
        if not isinstance(value, BaseModel):
            return value
        return value.model_copy(update={name: self._field(value, name, each) for name, each in value})

    def _field(self, part: BaseModel, name: str, value: Any) -> Any:
        rule = rule_of(part, name)
        if rule is None:
            return self.of(value)
        if rule is Rule.KEPT or not value or (rule is Rule.ID and self._is_public(value)):
            return value
        may_be_none = type(None) in get_args(type(part).model_fields[name].annotation)
        if rule is Rule.REMOVED or (rule is Rule.ID and may_be_none):
            return None if may_be_none else HIDDEN if isinstance(value, str) else type(value)()
        return (
            self._text(rule, value)
            if isinstance(value, str)
            else tuple(self._text(rule, each) for each in value)
        )

    def _text(self, rule: Rule, text: str) -> str:
        if rule is Rule.MESSAGE:
            return self._message(text)
        if rule is Rule.TAG:
            return " + ".join(self._number(each) for each in text.split(" + "))
        return text if text in self.public else self.stand_ins.get(text, HIDDEN)

    def _number(self, text: str, before: str = "", after: str = "") -> str:
        if text not in self.stand_ins:
            self.counts[before] += 1
            self.stand_ins[text] = f"{before}#{self.counts[before]}{after}"
        return self.stand_ins[text]

    def _is_public(self, text: str) -> bool:
        return text in self.public or self.place.fullmatch(text) is not None

    def _message(self, message: str) -> str:
        """Values are replaced in one pass, the longest first, since one may be part of another."""
        spelled = self.spellings | self.stand_ins
        mentioned = sorted(
            (each for each in spelled if each[:_LEAST_SHOWN] in message), key=len, reverse=True
        )
        patterns = [rf"{re.escape(each)}(?!\w|[.,]\d)" for each in mentioned]
        cut = [each for each in mentioned if len(each) > _LEAST_SHOWN]
        patterns += [f"{re.escape(each[:_LEAST_SHOWN])}[^…]*…" for each in cut]
        if patterns:
            mentioned += cut
            either = r"(?<!\w)(?<!\d[.,])(?:" + "|".join(f"({each})" for each in patterns) + ")"
            message = re.sub(either, lambda found: spelled[mentioned[(found.lastindex or 1) - 1]], message)
        return without_data(message, self.public)


def _texts(value: Any, rule: Rule | None = None, name: str = "") -> Iterator[tuple[Rule, str, str]]:
    """Each text in a result that is not simply removed, with its rule and the name of its field."""
    if isinstance(value, BaseModel):
        for field, each in value:
            if (own := rule_of(value, field)) is not Rule.REMOVED:
                yield from _texts(each, own, field)
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each, rule, name)
    elif isinstance(value, str) and rule is not None:
        yield rule, name, value
