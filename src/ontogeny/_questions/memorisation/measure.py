"""Which training rows to search, and what the model is asked about those that it seems to recite."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ontogeny._data.examples import Examples
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.history import NO_TEST, NO_TRAIN, History
from ontogeny._questions.measurement import Measurement, Scores
from ontogeny._questions.memorisation.answer import DECODED, FOUND, HELD_OUT, SEARCHED, finds
from ontogeny._questions.memorisation.repeats import hashes_of, most_repeated, occurrences
from ontogeny._questions.memorisation.score import Run, Surprise, Text, Weights, window_width
from ontogeny._questions.memorisation.sources import (
    RecordSource,
    Search,
    Source,
    corpus_source,
    files_of,
    pieces_of,
)
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._runtime.cache import Arrays, Cache, pack_text, unpack_text
from ontogeny._runtime.keys import key_of, remembered_key
from ontogeny._runtime.notes import unheard
from ontogeny._schema.options import Options
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.causal import Causal
from ontogeny._tasks.language.queries import Queries
from ontogeny._tasks.language.token_scores import answer, output_layer_of

_COUNTED_TOKENS = 1 << 18
_MOST_PASSES = 8
_MOST_DECODED = 64
_WORTH_CACHING = 1 << 18
_ROWS = ("x", "y", "lengths", "mask")


@dataclass(frozen=True, eq=False)
class Decoding(Measurement):
    """For how many tokens greedy decoding follows each row, from its start on."""

    rows: Queries
    starts: np.ndarray
    counts: np.ndarray

    @torch.no_grad()
    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        layer, followed = output_layer_of(predictor, self.rows, {}), np.zeros(len(self.rows), int)
        for index, (start, count) in enumerate(zip(self.starts, self.counts, strict=True)):
            row = self.rows[index : index + 1]
            # The row keeps its length, which some models need, but not what follows the prefix.
            ids = row.inputs * (np.arange(row.inputs.shape[1]) < start)
            for place in range(start, start + count):
                asked = replace(row, inputs=ids, outputs=np.array([[place - 1]]), weights=np.ones((1, 1)))
                logits = layer.linear(answer(layer.states, asked)) if layer else answer(predictor, asked)
                ids[0, place] = int(logits.argmax())
                if ids[0, place] != row.inputs[0, place]:
                    break
                followed[index] += 1
        return {"followed": followed}


class MemorisationPlan(Plan):
    needs_follow_up = True

    def __init__(self, splits: Splits, options: Options, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if not splits.task.generates:
            raise NotApplicableError("It is for causal language models.")
        if splits.layout == "alignment":
            raise NotApplicableError("It is for text: the rows of an alignment are near copies by nature.")
        if inputs.sources.train is None:
            raise NotApplicableError(*NO_TRAIN)
        if not splits.has_test:
            raise NotApplicableError(*NO_TEST)
        splits = splits.short
        self.task, self.cache, self.unseen = splits.task, inputs.sources.cache, splits.test
        self.real = self.task.queries_of(splits.test)
        self.held_out = Text.of(self.real.inputs, self.real.lengths)
        usual, train = self.real.lengths.mean(), splits.fit
        queries = self.task.queries_of(train[: int(_COUNTED_TOKENS / usual)])
        self.width = window_width(counted := Text.of(queries.inputs, queries.lengths))
        rows = inputs.options.sequences or inputs.scored_tokens / usual
        passes = np.clip(len(inputs.run.checkpoints) / 2, 1, _MOST_PASSES)
        try:
            # What there is to say about the data was said when it was first read.
            with unheard():
                self.source = self._source(splits, inputs)
                self._search(inputs, int(passes * max(len(self.real), rows)))
        except InputError as error:
            raise NotApplicableError(f"Not all of the training data can be read: {error}") from error
        test = splits.tokens[1].ids if splits.tokens[1:] else self.held_out.ids
        texts = counted, self.text, self.held_out, test, self.task.vocabulary
        weights = self._stored(partial(self._weights, counted, test), texts)
        self.weights, self.held_out_weights = weights["searched"], weights["held_out"]

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        return {HELD_OUT: self._right(self.unseen)}

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        """Only the last checkpoint is searched. The others are asked about what it recites."""
        if not history:
            return
        last = len(history) - 1
        yield Request(SEARCHED, self._right(self.examples), last)
        if SEARCHED in history.measured[last] and (runs := finds(history, self)):
            firsts, counts = np.array([(run.start, run.end - run.start) for run in runs]).T
            rows, starts = self.text.rows[firsts], self.text.columns[firsts]
            yield Request(DECODED, Decoding(self.queries[rows], starts, counts.clip(max=_MOST_DECODED)), last)
            yield Request(FOUND, self._right(self.examples[rows]))

    def confirmed(self, run: Run, followed: int) -> Run:
        """As far as decoding bore it out."""
        end = run.end if followed == _MOST_DECODED else run.start + followed
        return Run(float(self.weights[run.start : end].sum()), run.start, end)

    def copies(self, runs: list[Run]) -> list[int]:
        """How often the training data has a typical token of each, with the text around it."""
        passages = [self.source.symbols(self.text.ids[run.start : run.end]) for run in runs]
        widths, found = [max(min(self.source.width, len(each)), 1) for each in passages], [1] * len(runs)
        for width in set(widths):
            own = [index for index, each in enumerate(passages) if widths[index] == width <= len(each)]
            hashes = [hashes_of(passages[index], width) for index in own]
            counts = self._occurrences(width, np.concatenate(hashes)) if own else np.zeros(0)
            for index, each in zip(own, np.split(counts, np.cumsum(list(map(len, hashes)))), strict=False):
                found[index] = _typical(each, width, self.weights[runs[index].start : runs[index].end])
        return found

    def _right(self, examples: Examples) -> Scores:
        return Scores(Pass(self.task, examples), ("right",))

    def _source(self, splits: Splits, inputs: Inputs) -> Source:
        if splits.corpus is not None:
            return corpus_source(self.task, inputs, splits.tokens[0], splits.corpus.fit.shape[1], self.width)
        if records := splits.records[0]:
            return RecordSource(self.task, inputs, records, splits.all_train, self.width)
        tokens = inputs.tokens(inputs.sources.train, "--train", _COUNTED_TOKENS)
        framing = Causal.of(inputs.options, inputs.tokenizer_for_ids(), framed=tokens.from_text)
        length = splits.all_train.x.shape[1] - len(framing.prefix)
        return corpus_source(replace(self.task, prefix=framing.prefix), inputs, tokens, length, self.width)

    def _search(self, inputs: Inputs, most: int) -> None:
        source, files = self.source, files_of(inputs.sources.train)
        self.key = None
        if files and source.rough_size > _WORTH_CACHING and self.cache.folder is not None:
            first = next(source.pieces())
            with self.cache.keeping_digests():
                self.key = key_of(remembered_key(files), inputs.options.text_column, source.rough_size, first)
        repeats = self._stored(
            partial(most_repeated, source.pieces, source.width, source.rough_size), source.width
        )
        shared = np.isin(repeats["hashes"], hashes_of(source.symbols(self.held_out.ids), source.width))
        places = repeats["places"][~shared]
        places = places[np.sort(np.unique(places // source.reach, return_index=True)[1])]
        search = Search(places, most, int(repeats["size"]), stream(self.options.seed, "memorisation"))
        # The sample's hashes stand for the tokenizer and the template, and rows are named after their files.
        reading = (
            self.splits.hashes,
            self.task,
            inputs.setup,
            inputs.options.model_dump(),
            list(map(str, files)),
        )
        stored = self._stored(partial(self._rows, search, inputs), reading, places, most)
        x, y, lengths, mask = (stored[name] for name in _ROWS)
        names = np.array(json.loads(unpack_text(stored["names"])), object)
        self.examples = Examples(
            "searched", "tokens", x, y, np.arange(len(x)), lengths=lengths, mask=mask, ids=names
        )
        self.queries, self.share = self.task.queries_of(self.examples), min(float(stored["share"]), 1.0)
        self.text = Text.of(self.queries.inputs, self.queries.lengths)

    def _rows(self, search: Search, inputs: Inputs) -> Arrays:
        found, share = self.source.rows(search, inputs)
        if not found:
            raise NotApplicableError("The training rows are too short.")
        ids, labels = zip(*(each.row for each in found), strict=True)
        examples = Examples.of_rows("searched", ids, labels, rows=np.arange(len(found)))
        names = pack_text(json.dumps([each.id for each in found]))
        return {name: getattr(examples, name) for name in _ROWS} | {"names": names, "share": np.array(share)}

    def _weights(self, counted: Text, test: np.ndarray) -> dict[str, Weights]:
        """Held-out rows are weighed alike: their boilerplate is what occurs a second time among them."""
        grams = [each.grams(self.width) for each in (counted, self.text, self.held_out)]
        counts = occurrences(partial(pieces_of, test), self.width, np.concatenate(grams))
        train, own, held_out = np.split(counts, np.cumsum(list(map(len, grams[:2]))))
        surprise = Surprise(counted, train > 1, self.task.vocabulary, self.width)
        return {
            "searched": surprise.weights(self.text, own > 0),
            "held_out": surprise.weights(self.held_out, held_out > 1),
        }

    def _occurrences(self, width: int, hashes: np.ndarray) -> np.ndarray:
        with unheard():
            return self._stored(
                lambda: {"counts": occurrences(self.source.pieces, width, hashes)}, width, hashes
            )["counts"]

    def _stored(self, compute: Callable[[], Arrays], *about: object) -> Arrays:
        return (
            compute() if self.key is None else self.cache.fetch("tokens", key_of(self.key, *about), compute)
        )


def _typical(counts: np.ndarray, width: int, weights: Weights) -> int:
    """The median by weight, over symbols, of the commonest window that holds each."""
    most = np.lib.stride_tricks.sliding_window_view(np.pad(counts, width - 1), width).max(axis=1)
    spread, order = weights[np.arange(len(most)) * len(weights) // len(most)], np.argsort(most)
    return max(int(most[order][np.searchsorted(spread[order].cumsum(), spread.sum() / 2)]), 1)


PLAN = MemorisationPlan
