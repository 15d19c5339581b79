"""Rows whose context is redrawn, cut short or repeated.

Unlike the order of learning, the effective order that this gives needs no generator and has no upper limit.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._data.labelled.encoded import IGNORED
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.context.answer import shaded
from ontogeny._questions.context.measure_evidence import Evidence
from ontogeny._questions.history import History
from ontogeny._questions.measurement import Measurement, Scores
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._runtime.cache import Cache
from ontogeny._schema.options import Options
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs

EPSILON = 0.2
_FIRST_SITE = 8
_MOST_TOKENS = 1 << 14
_REACH_PART = 8
"""Reach is measured on this part of the rows."""
_COPIED_ROWS = 16
_SHOWN, _SHOWN_TOKENS, _SHOWN_DRAWS = 3, 24, 4


class ContextPlan(Plan):
    needs_follow_up = True

    def __init__(self, splits: Splits, options: Options, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if not splits.task.reads_corpus:
            raise NotApplicableError("It is for causal and masked language models.")
        if splits.records and inputs.options.only is None:
            raise NotApplicableError(
                "It is not measured by default on rows of different lengths, such as chats.",
                "To measure it, pass --only context.",
            )
        splits = splits.short
        self.task, self.held_out = splits.task, splits.test
        self.rng = stream(options.seed, "context")
        self.frequencies = splits.task.frequencies(splits.fit)
        self.asked = self.task.queries_of(splits.test)
        self.asked = self.asked[
            : max(32, int(min(_MOST_TOKENS, inputs.scored_tokens / 2) / self.asked.lengths.mean()))
        ]
        tokenizer = inputs.tokenizer_for_ids()
        self.fixed = {
            *self.task.prefix,
            *self.task.suffix,
            getattr(self.task, "mask_id", -1),
            *(tokenizer.backend.all_special_ids if tokenizer else ()),
        }
        self.pool = np.where(np.isin(np.arange(len(self.frequencies)), list(self.fixed)), 0, self.frequencies)
        self.evidence, self.sizes = self._evidence(), self._sizes(inputs.first)
        self.passages = list(map(self._passage, range(min(_SHOWN, len(self.evidence.queries)))))

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        found: dict[str, Measurement] = {"evidence": self.evidence}
        self.pieces = {size: self._pieces(size) for size in self.sizes}
        found |= {f"reach {size}": Scores(Pass(self.task, rows)) for size, rows in self.pieces.items()}
        return found | (self._copies() if self.sizes and self.sizes[-1] >= 2 * _FIRST_SITE else {})

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        for at in shaded(history):
            yield from (Request(f"passage {row}", each, at) for row, (each, _) in enumerate(self.passages))

    def spelled(self, ids: np.ndarray) -> list[str]:
        """What each token adds to the text before it."""
        texts = ["", *(self.task.spell(ids[: end + 1]) for end in range(len(ids)))]
        return [longer[len(shorter.rstrip("\ufffd")) :] for shorter, longer in pairwise(texts)]

    def _drawn(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.choice(len(self.pool), shape, p=self.pool / self.pool.sum())

    def _evidence(self) -> Evidence:
        """The rows as they are, with a share of their tokens redrawn, and with all of them."""
        asked = self.asked
        weights = asked.weights * (
            asked.sites >= (min(_FIRST_SITE, asked.inputs.shape[1] // 2) if self.task.shift else 0)
        )
        self.rows = np.flatnonzero(weights.any(axis=1))
        if len(self.rows) < 2 or not self.pool.any():
            raise NotApplicableError("Its rows are too short.", "Give rows of 16 tokens or more.")
        queries = replace(
            asked[self.rows], weights=weights[self.rows] / weights[self.rows].sum(axis=1, keepdims=True)
        )
        free = ~np.isin(queries.inputs, list(self.fixed)) & (
            np.arange(queries.inputs.shape[1]) < queries.lengths[:, None]
        )
        some = free & (self.rng.random(free.shape) < EPSILON)
        self.epsilon, drawn = some.sum() / free.sum(), self._drawn(free.shape)
        versions = np.stack(
            [queries.inputs, *(np.where(each, drawn, queries.inputs) for each in (some, free))]
        )
        return Evidence(queries, versions, self.frequencies, self.task.shift > 0)

    def _sizes(self, first: Predictor) -> list[int]:
        """None for a model that takes rows of one length only, or that needs both sides."""
        whole = int(self.asked.lengths.max()) - 1 - len(self.task.prefix)
        try:
            first(self.asked.inputs[:2, :2])
        except InputError:
            return []
        return [*(4**power for power in range(7) if 4**power < whole), whole] if self.task.shift else []

    def _pieces(self, size: int) -> Examples:
        """The same targets, each after no more than so many tokens and the start token."""
        asked, start, rows = self.asked[: max(8, len(self.asked) // _REACH_PART)], len(self.task.prefix), []
        labels = np.full(asked.inputs.shape, IGNORED)
        within, places = np.nonzero(asked.weights)
        labels[within, asked.outputs[within, places] + 1] = asked.targets[within, places]
        for ids, own, length in zip(asked.inputs, labels, asked.lengths, strict=True):
            for at in range(start, length - 1, size):
                end = min(at + size + 1, length)
                if (own[at + 1 : end] >= 0).any():
                    rows.append(
                        (np.r_[ids[:start], ids[at:end]], np.r_[[IGNORED] * (start + 1), own[at + 1 : end]])
                    )
        tokens, targets = zip(*rows, strict=True)
        return Examples.of_rows("pieces", tokens, targets, rows=np.arange(len(rows)))

    def _copies(self) -> dict[str, Measurement]:
        """Of the tokens that the data has, each as likely as any other."""
        half, start = min(self.sizes[-1] + 1, 64) // 2, len(self.task.prefix)
        run = self.rng.choice(np.setdiff1d(self.asked.targets, list(self.fixed)), (_COPIED_ROWS, half))
        ids, found = np.hstack([np.tile(np.array(self.task.prefix, int), (len(run), 1)), run, run]), {}
        for name, first in (("first run", start), ("repeat", start + half)):
            mask = np.tile(np.isin(np.arange(ids.shape[1]), first + np.arange(1, half)), (len(ids), 1))
            found[name] = Scores(Pass(self.task, Examples.of_tokens(name, ids, mask=mask)))
        return dict(found)

    def _passage(self, row: int) -> tuple[Evidence, np.ndarray]:
        """The row's rarest target, with each of the tokens near it redrawn in turn; and where those stand."""
        queries = self.evidence.queries[row : row + 1]
        counted = np.flatnonzero(queries.weights[0])
        target = counted[self.frequencies[queries.targets[0, counted]].argmin()]
        output, length = queries.outputs[0, target], queries.lengths[0]
        end = output + 1 if self.task.shift else min(length, output + _SHOWN_TOKENS // 2)
        places = np.arange(max(0, end - _SHOWN_TOKENS), end)
        inputs = np.tile(queries.inputs, (1 + len(places) * _SHOWN_DRAWS, 1))
        changed, columns = 1 + np.arange(len(inputs) - 1), np.repeat(places, _SHOWN_DRAWS)
        inputs[changed, columns] = np.where(
            np.isin(inputs[0, columns], list(self.fixed)), inputs[0, columns], self._drawn(columns.shape)
        )
        one = queries[np.zeros(len(inputs), int)]
        one = replace(
            one, weights=np.tile(np.arange(one.weights.shape[1]) == target, (len(inputs), 1)).astype(float)
        )
        if self.sizes:  # The model takes rows of any length, and nothing after the target matters to it.
            one = replace(one, lengths=np.full(len(inputs), end))
        return Evidence(one, inputs[None], self.frequencies, self.task.shift > 0), places


PLAN = ContextPlan
