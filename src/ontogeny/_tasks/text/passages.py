"""Plain text in the rows that the model was trained on, counted in passages of about 64 tokens.

A budget of tokens holds only a few long rows, which would be too few for any verdict. So each row goes
through the model whole, and each of its passages is one example, scored with all that stands before it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import nn

from ontogeny._data.examples import Examples
from ontogeny._data.labelled.encoded import IGNORED
from ontogeny._data.text.budget import DEFAULT_LENGTH, row_length
from ontogeny._data.text.corpus import take
from ontogeny._data.text.tokens import Tokens
from ontogeny._errors import InputError
from ontogeny._models.loading.pretrained import context_of
from ontogeny._stats.sampling import pick, stream
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.queries import Row
from ontogeny._tasks.setup import Setup

if TYPE_CHECKING:
    from ontogeny._tasks.language.base import TokenTask

LONGEST_DEFAULT = 2048
_FEWEST_RECORDS = 8
"""Fewer documents are taken for long texts, such as files, and are packed."""
_FEWEST_ROWS, _ENOUGH_ROWS = 8, 32
_ENOUGH_PASSAGES = 128


class Span(NamedTuple):
    """A stretch of a row's targets."""

    row: Row
    start: int = 0
    end: int | None = None

    @property
    def has_target(self) -> bool:
        return len(self.row.ids) > 0 and bool((self.row.labels[self.start : self.end] >= 0).any())


def of_spans(name: str, spans: Sequence[Span], shift: int, **more: Any) -> Examples:
    """An example for each span. It begins `shift` tokens early, so that it can be read without its row."""
    firsts = [max(each.start - shift, 0) for each in spans]
    ids = [each.row.ids[first : each.end] for each, first in zip(spans, firsts, strict=True)]
    labels = [
        np.r_[np.full(each.start - first, IGNORED), each.row.labels[each.start : each.end]]
        for each, first in zip(spans, firsts, strict=True)
    ]
    examples = Examples.of_rows(name, ids, labels, **more)
    if all(len(own) == len(each.row.ids) for own, each in zip(ids, spans, strict=True)):
        return examples
    contexts = np.fromiter((each.row.ids for each in spans), object, len(spans))
    return replace(examples, contexts=contexts, offsets=np.array(firsts))


def _longer(length: int, model: nn.Module, vocabulary: int) -> list[int]:
    """Lengths to try on a model that states no context. None may run past a table of positions."""
    sizes = [each.num_embeddings for each in model.modules() if isinstance(each, nn.Embedding)]
    if vocabulary in sizes:
        sizes.remove(vocabulary)
    limit = min([*sizes, LONGEST_DEFAULT])
    return [each for each in dict.fromkeys((min(2 * length, limit), min(8 * length, limit))) if each > length]


class Cutting:
    """How the set-up cuts one corpus into rows."""

    def __init__(self, task: "TokenTask", inputs: Inputs, tokens: Tokens) -> None:
        setup, tokenizer = inputs.setup, inputs.tokenizer_for_ids()
        self.inputs, self.setup, self.tokens = (
            inputs,
            setup,
            inputs.by_line(tokens) if setup.lines else tokens,
        )
        self.task = replace(
            task.of(inputs.options, tokenizer, framed=tokens.from_text), vocabulary=task.vocabulary
        )
        self.vocabulary = task.vocabulary
        self.has_records = len(self.tokens.starts) >= _FEWEST_RECORDS
        self.packed = not self.has_records or bool(setup.packed)
        context = context_of(inputs.first.model)
        usual = min(setup.length or min(context or DEFAULT_LENGTH, LONGEST_DEFAULT), context or 1 << 30)
        asked = inputs.options.length or (usual if tokens.ids.ndim == 1 else None)
        self.length = row_length(asked, [tokens], self.task.special_tokens, context)
        backend = tokenizer.backend if tokenizer and tokens.from_text else None
        self.start, self.end = (getattr(backend, name, None) for name in ("bos_token_id", "eos_token_id"))
        extra = (self.start,) * (setup.start_token == "extra" and self.start is not None)
        self.prefix = () if setup.start_token == "none" else (*extra, *self.task.prefix)
        self.suffix = () if setup.start_token == "none" else self.task.suffix

    @property
    def is_plain(self) -> bool:
        """Whether the rows are consecutive stretches of the corpus, framed and masked as its own are."""
        is_framed_as_usual = (self.prefix, self.suffix) == (self.task.prefix, self.task.suffix)
        is_changed = self.setup.lines or self.setup.mask_rate or self._rejoins
        return self.packed and is_framed_as_usual and not is_changed

    @property
    def _rejoins(self) -> bool:
        """Whether packing puts something else between the documents than the one end token."""
        frames_each = self.setup.start_token == "each_record" and bool(self.prefix or self.suffix)
        return frames_each or (self.has_records and self.setup.end_token != "target")

    def rivals(self) -> Iterator[Setup]:
        """The other set-ups that would change the rows, the most usual first."""
        setup = self.setup
        if self.has_records and self.packed:
            yield replace(setup, packed=False, start_token="usual", end_token="target")
        elif self.has_records:
            yield replace(setup, packed=True, start_token="each_record", end_token="target")
            yield replace(setup, packed=True, start_token="each_record", end_token="none")
            yield replace(setup, overflow="split" if setup.overflow == "keep_start" else "keep_start")
        if setup.lines or (not self.has_records and self.tokens.count_lines() >= _ENOUGH_PASSAGES):
            yield replace(setup, lines=not setup.lines, packed=None, start_token="usual")
        if self.packed and context_of(model := self.inputs.first.model) is None:
            yield from (replace(setup, length=each) for each in _longer(self.length, model, self.vocabulary))
        if self.task.special_tokens:
            starts: Any = ("usual", "none", *["each_record"] * (self.packed and self.has_records))
            yield from (replace(setup, start_token=each) for each in starts)
        elif self.start is not None and not self.packed:
            yield replace(setup, start_token="usual" if setup.start_token == "extra" else "extra")
        if self.has_records and self.end is not None and self.task.shift:
            ends: Any = ("target", "none", *["input"] * self.packed)
            yield from (replace(setup, end_token=each) for each in ends)

    def examples(self, passages: int, purpose: str, *, exactly: bool = False) -> tuple[Examples, float]:
        """A random sample of about so many passages, and its share of the corpus.

        Few long rows are a poor sample, so they may take up to twice the tokens.
        """
        rng, size = stream(self.inputs.options.seed, "passages", purpose), passages * DEFAULT_LENGTH
        wanted = max(size, min(_ENOUGH_ROWS * self.length, 2 * size), _FEWEST_ROWS * self.length)
        if self.tokens.ids.ndim == 2:
            wanted = passages * self.length
        numbered, share = (self._packed if self.packed else self._records)(wanted, rng)
        rows = self.task.asked([row for _, row in numbered], self.inputs)
        by_row = [list(self._spans(row)) for row in rows]
        spans = [span for own in by_row for span in own]
        numbers = np.repeat([number for number, _ in numbered], list(map(len, by_row)))
        if not spans:
            raise InputError("it has no token to predict.", "Give more text.", self.tokens.name)
        is_ordered = self.tokens.ids.ndim == 1 and (self.packed or len(set(numbers)) < len(numbers))
        order = np.argsort(numbers, kind="stable").argsort() if is_ordered else None
        found = of_spans(self.tokens.name, spans, self.task.shift, rows=numbers, times=order)
        if exactly and len(found) > passages:
            return found[np.sort(pick(len(found), passages, rng))], share * passages / len(found)
        return found, share

    def _spans(self, row: Row) -> Iterable[Span]:
        count = 1 if self.tokens.ids.ndim == 2 else max(round(len(row.ids) / DEFAULT_LENGTH), 1)
        ends = np.linspace(0, len(row.ids), count + 1).astype(int).tolist()
        return (span for each in pairwise(ends) if (span := Span(row, *each)).has_target)

    def _packed(self, wanted: int, rng: np.random.Generator) -> tuple[list[tuple[int, Row]], float]:
        tokens, prefix, suffix = self.tokens, self.prefix, self.suffix
        if self._rejoins:
            frames_each = self.setup.start_token == "each_record"
            own = [self._record(each, framed=frames_each) for each in range(len(tokens.starts))]
            tokens = replace(tokens, ids=np.concatenate(own))
            prefix, suffix = ((), ()) if frames_each else (prefix, suffix)
        width, ids = self.length - len(prefix) - len(suffix), tokens.ids
        whole = ids[:, :width] if ids.ndim == 2 else ids[: len(ids) // width * width].reshape(-1, width)
        places = pick(len(whole), -(-wanted // self.length), rng)
        bodies = dict(zip(places.tolist(), take(tokens, whole, places, self.vocabulary), strict=True))
        # Most trainers drop a last row that is not full. It stays where the text is scarce.
        is_long = self.length > DEFAULT_LENGTH and not self.inputs.options.length
        keeps_rest = self.setup.overflow == "split" or (
            is_long and whole.size < _ENOUGH_PASSAGES * DEFAULT_LENGTH
        )
        if ids.ndim == 1 and keeps_rest and len(places) == len(whole) and len(ids) > whole.size + 1:
            bodies[len(whole)] = self._checked(ids[whole.size :])
        rows = [(at, self._row(np.r_[prefix, body, suffix].astype(np.int64))) for at, body in bodies.items()]
        return rows, len(places) / len(whole) if len(whole) else 1.0

    def _records(self, wanted: int, rng: np.random.Generator) -> tuple[list[tuple[int, Row]], float]:
        """Records are drawn until there are enough tokens. Of those that are split, the pieces are drawn."""
        sizes = np.diff(self.tokens.starts, append=len(self.tokens.ids)) + len(self.prefix) + len(self.suffix)
        splits = self.setup.overflow in (None, "split")
        width = self.length - self.task.special_tokens * (not self.task.shift)
        counts = 1 + sizes // width if splits else np.ones(len(sizes), int)
        owners, firsts = np.repeat(np.arange(len(sizes)), counts), counts.cumsum() - counts
        rows, total = list[tuple[int, Row]](), 0
        for drawn, at in enumerate(rng.permutation(len(owners)).tolist()):
            if total >= wanted:
                return rows, drawn / len(owners)
            ids, start = (
                self._record(owners[at], framed=bool(self.task.shift)),
                (at - firsts[owners[at]]) * width,
            )
            ids = ids[-width:] if self.setup.overflow == "keep_end" else ids[start : start + width]
            if len(ids) > self.task.shift:
                ids = ids if self.task.shift else np.r_[self.prefix, ids, self.suffix]
                rows.append((int(owners[at]), self._row(self._checked(ids))))
                total += len(ids)
        return rows, 1.0

    def _record(self, number: int, *, framed: bool) -> np.ndarray:
        """As TRL makes it: a start or an end token that the text already has is not added again."""
        starts, ids = self.tokens.starts, self.tokens.ids
        last = len(ids) if number + 1 == len(starts) else starts[number + 1] - (self.end is not None)
        own = ids[starts[number] : last]
        is_open = self.task.shift and self.end is not None and own[-1:].tolist() != [self.end]
        end = [self.end] * bool(is_open and self.setup.end_token != "none")
        prefix, suffix = (self.prefix, self.suffix) if framed else ((), ())
        if own[:1].tolist() == [self.start] and self.setup.start_token != "extra":
            prefix = ()
        return np.r_[prefix, own, end, suffix].astype(np.int64)

    def _checked(self, ids: np.ndarray) -> np.ndarray:
        return take(self.tokens, ids[None], np.zeros(1, int), self.vocabulary)[0]

    def _row(self, ids: np.ndarray) -> Row:
        """A masked model is not asked for the tokens that frame a text."""
        unscored = (
            [self.end] * (self.setup.end_token == "input") if self.task.shift else self.prefix + self.suffix
        )
        return Row(ids, np.where(np.isin(ids, np.array(unscored, float)), IGNORED, ids))
