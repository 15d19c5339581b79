"""Small samples of the data under one set-up, on which set-ups are compared before the long work."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._data.text.budget import DEFAULT_LENGTH
from ontogeny._data.text.corpus import FEWEST_HELD_OUT_ROWS
from ontogeny._data.text.passages import Passage
from ontogeny._data.text.tokens import Tokens
from ontogeny._errors import InputError
from ontogeny._models.inputs.preprocessing import affordable_rows
from ontogeny._runtime.cache import NO_CACHE, Arrays
from ontogeny._stats.sampling import pick, stream
from ontogeny._tasks.base import Task
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.labelled.base import LabelledTask
from ontogeny._tasks.language.base import TokenTask
from ontogeny._tasks.preference.base import PairTask
from ontogeny._tasks.setup import Setup
from ontogeny._tasks.text.corpus import read_corpus, task_for_corpus
from ontogeny._tasks.text.passages import LONGEST_DEFAULT, Cutting
from ontogeny._tasks.text.rows import affordable, examples_in, records_for

Purpose = Literal["compare", "train", "test", "whole test"]
"""`compare` takes the same training text under every set-up. The others are fair samples."""

_RECORDS, _MOST_RECORDS, _LABELLED_ROWS = 64, 512, 256
_SHORTEST_ROW = 16
_USUAL_LENGTHS = (
    32,
    48,
    50,
    64,
    96,
    100,
    128,
    192,
    200,
    256,
    384,
    400,
    500,
    512,
    768,
    1000,
    1024,
    2048,
    4096,
)
_UNTRAINED_NATS, _UNTRAINED_SHARE = 0.5, 0.2
"""By so much the loss must rise after some position, for the model to count as never trained beyond it."""
_FEWEST_LONG_ROWS = 8


@dataclass(frozen=True)
class Sample:
    task: Task
    examples: Examples
    share: float
    """Of the data that it was drawn from."""
    text: Cutting | None = None
    """How it was cut, if the data is plain text or a stream of ids."""
    has_free_length: bool = False
    """Whether training could have cut the rows at another length."""

    def items(self, scores: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The tokens, or else the rows, that are predicted, in the order of the file, and their losses."""
        examples = self.examples
        if not isinstance(self.task, TokenTask):
            return examples.rows, scores["loss"]
        queries, order = self.task.queries_of(examples), np.argsort(examples.rows, kind="stable")
        counted, weights = queries.weights[order] > 0, queries.weights[order]
        return queries.targets[order][counted], scores["shares"][order][counted] / weights[counted]

    @property
    def longest(self) -> int:
        examples = self.examples
        if examples.contexts is not None:
            return max(map(len, examples.contexts))
        return max(examples.x.shape[1], examples.y.shape[1])

    def shorter(self, setup: Setup) -> list[Setup]:
        """With each lower power of two as the length, the longest first."""
        lengths = (1 << power for power in reversed(range((self.longest - 1).bit_length())))
        return [
            replace(setup, length=each) for each in lengths if self.has_free_length and each >= _SHORTEST_ROW
        ]

    def without_untrained(self, setup: Setup, scores: Arrays) -> Setup:
        """Without the targets that the model has plainly never been trained on.

        Those are the positions after which the loss turns up sharply, and a text's end token if it is
        predicted worse than by the texts' mean length.
        """
        if not (isinstance(self.task, TokenTask) and self.task.shift and self.has_free_length):
            return setup
        queries, examples = self.task.queries_of(self.examples), self.examples
        counted = queries.weights > 0
        sites = queries.sites + (0 if examples.offsets is None else examples.offsets[:, None])
        rows = np.broadcast_to(examples.rows[:, None], counted.shape)[counted]
        losses, sites = scores["shares"][counted] / queries.weights[counted], sites[counted]
        if (
            self.text
            and self.text.has_records
            and (ends := queries.targets[counted] == self.text.end).sum() > 8
        ):
            is_untrained = losses[ends].mean() > 1 + max(-np.log(ends.mean()), losses.mean())
            setup = replace(setup, end_token="none") if is_untrained else setup
        if self.text and self.text.packed:
            return setup
        cut = _upturn(losses, sites, rows)
        return setup if cut is None else replace(setup, length=cut, overflow="keep_start")


def _upturn(losses: np.ndarray, sites: np.ndarray, rows: np.ndarray) -> int | None:
    """The usual length that best parts low losses from high ones, if the rise holds in nearly every row."""
    contrasts = {}
    for cut in _USUAL_LENGTHS:
        is_late = sites >= cut
        long_rows = np.intersect1d(rows[is_late], rows[~is_late])
        if len(long_rows) < _FEWEST_LONG_ROWS:
            continue
        early, late = losses[~is_late].mean(), losses[is_late].mean()
        rises = [losses[is_late & (rows == row)].mean() > early for row in long_rows]
        if late - early > max(_UNTRAINED_NATS, _UNTRAINED_SHARE * early) and np.mean(rises) >= 0.8:
            contrasts[cut] = (late - early) * np.sqrt(is_late.mean() * (1 - is_late.mean()))
    return max(contrasts, key=contrasts.__getitem__, default=None)


def sample_of(kind: type[Task], inputs: Inputs, purpose: Purpose) -> Sample:
    side, is_whole = int(purpose.endswith("test")), purpose == "whole test"
    if issubclass(kind, LabelledTask):
        inputs = replace(
            inputs, sources=inputs.readings.get("labelled", lambda: kind.reading(inputs).sources)
        )
        labelled, rows = kind.of(inputs), inputs.sources.labelled[side]
        assert rows is not None
        count = affordable_rows(inputs.first, labelled.preprocessing, rows) if is_whole else _LABELLED_ROWS
        chosen = pick(len(rows), count, stream(inputs.options.seed, "trial", side))
        return Sample(labelled, rows[chosen], len(chosen) / len(rows))
    if issubclass(kind, PairTask):
        pairs, compared = kind.records_in(inputs, *inputs.sources.given[side]), kind.of(inputs)
        read = pairs[: _MOST_RECORDS if is_whole else _RECORDS]
        return Sample(compared, found := compared.sample(inputs, read), len(found) / pairs.copies.total())
    if issubclass(kind, TokenTask):
        data, role = inputs.given[side]
        tokens = kind.sparsity * inputs.scored_tokens // (1 if is_whole else 4)
        if records := records_for(kind, inputs, data, role):
            task, chosen_records = kind.fitted_to(inputs), records[: _MOST_RECORDS if is_whole else _RECORDS]
            found = examples_in(task, inputs, chosen_records)
            kept = found[: affordable(found, inputs)]
            share = len(kept) / len(found) * len(chosen_records) / records.copies.total()
            return Sample(task, kept, share, has_free_length=True)
        if kind.reads_corpus and not (corpus := read_corpus(kind, inputs, data, role)).letters:
            return _of_corpus(task_for_corpus(kind, inputs, [corpus])[0], inputs, corpus, tokens, purpose)
    splits = kind.prepare(inputs)
    return Sample(splits.task, splits.test if side else splits.train or splits.test, 0.0)


def _of_corpus(task: TokenTask, inputs: Inputs, corpus: Tokens, tokens: int, purpose: Purpose) -> Sample:
    is_stream = corpus.ids.ndim == 1
    if purpose == "compare" and is_stream:
        tokens = max(tokens, 2 * LONGEST_DEFAULT)
        corpus, tokens = _start_of(corpus, tokens, inputs), 4 * tokens
    cutting = Cutting(task, inputs, corpus)
    count = max(tokens // (DEFAULT_LENGTH if is_stream else cutting.length), _RECORDS // 2)
    found, share = cutting.examples(count, "--test" if purpose.endswith("test") else "--train")
    if len(found) < FEWEST_HELD_OUT_ROWS:
        raise InputError("it is too short for a trial.")
    return Sample(task, found, 0.0 if corpus.sampled else share, cutting, is_stream)


def _start_of(corpus: Tokens, tokens: int, inputs: Inputs) -> Tokens:
    """About so many of its first tokens, and at least a part of each of its first documents."""
    if not corpus.text:
        return replace(corpus, ids=corpus.ids[:tokens])
    left, text = round(tokens * sum(len(each.text) for each in corpus.text) / len(corpus.ids)), []
    most = left // 8 if len(corpus.starts) >= 8 else left
    for passage in (each for each in corpus.text if each.starts_document or len(corpus.starts) < 8):
        text.append(Passage(passage.text[: min(most, left)], passage.starts_document))
        if (left := left - len(text[-1].text)) <= 0:
            break
    return Tokens.of_text(corpus.name, text, inputs.tokenizer, NO_CACHE)
