"""The search for held-out rows in the training data, and what the bounds need."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._data.examples import Examples
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.history import CHECK, NO_TEST, History
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._questions.trust.measure_bound import PacBayes
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.options import Options
from ontogeny._stats.copies import CONTEXT_LENGTHS, copied_rows, seen_contexts, span_beyond_chance
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs

MOST_SEARCHED_TOKENS = 1 << 25


@dataclass(frozen=True, eq=False)
class LossByContext(Measurement):
    forward: Pass
    contexts: Int[np.ndarray, "rows asked"]
    """For each target, which of CONTEXT_LENGTHS was seen in training."""
    weights: Float[np.ndarray, "rows asked"]

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        kinds = self.contexts[..., None] == np.arange(len(CONTEXT_LENGTHS))
        parts = {"losses": outputs[0]["shares"], "shares": self.weights}
        return {name: np.einsum("ra,rak->rk", part, kinds) for name, part in parts.items()}


@dataclass(frozen=True)
class Overlap:
    """What the held-out rows share with the training data."""

    training_rows: int
    exact: Bool[np.ndarray, " rows"]
    near: Bool[np.ndarray, " rows"]
    """The exact copies included."""
    searched_all: bool
    grouped: Bool[np.ndarray, " rows"] | None = None
    natural: float = 0.0
    """The share of training rows that repeat other training rows, where nearly all held-out rows do."""
    stock: float = 0.0
    """The share of the copied held-out rows that recur among the held-out rows, as boilerplate does."""
    by_chance: bool = False
    """Whether rows are so short that new ones repeat old ones too."""


class TrustPlan(Plan):
    overlap: Overlap | None = None

    def __init__(self, splits: Splits, options: Options, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if not splits.has_test:
            raise NotApplicableError(*NO_TEST)

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        splits = self.splits
        if splits.train is not None and splits.corpus is not None:
            self.overlap, contexts = _token_overlap(splits, cache)
            queries = splits.task.queries_of(splits.test)
            contexts = np.take_along_axis(contexts, queries.sites, axis=1)
            return {"contexts": LossByContext(Pass(splits.task, splits.test), contexts, queries.weights)}
        if splits.train is not None and splits.task.scores_examples:
            self.overlap = _labelled_overlap(splits.all_train, splits.test, cache)
        if splits.train is not None and splits.records:
            self.overlap = _record_overlap(splits)
        return {}

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        splits = self.splits
        if (
            splits.train
            and splits.task.picks_one_class
            and history.steps[0] == 0
            and history.checkpoints[0].has_weights
            and len(set(map(int, history[CHECK, "parameters"]))) == 1
        ):
            seen = splits.train[: np.clip(splits.budget // 16, 256, 2000)]
            start = history.measured[0][CHECK]["weights"]
            prior = partial(Predictor.of, history.checkpoints[0], loader)
            yield Request(
                "bound",
                PacBayes(splits.task, seen, len(splits.all_train), self.options.seed, start, prior),
                history.kept,
            )


def _token_overlap(splits: Splits, cache: Cache) -> tuple[Overlap, Int[np.ndarray, "rows length"]]:
    ids, rows = splits.tokens[0].ids, _text_of(splits)
    source = ids[: MOST_SEARCHED_TOKENS // ids[:1].size]

    def compute() -> Arrays:
        with stage("Searching the training data", 2) as advance:
            exact, near = copied_rows(rows, source)
            advance(1)
            asked = rows[::2][near[::2]]
            stock = copied_rows(asked, rows[1::2])[1].mean() if len(asked) and len(rows) > 1 else 0.0
            contexts = seen_contexts(rows, source)
            natural = _natural_copies(source, rows.shape[1]) if near.mean() > 0.5 else 0.0
            shares = {"stock": np.array(stock), "natural": np.array(natural)}
            return {"exact": exact, "near": near, "contexts": contexts, **shares}

    found = cache.fetch("overlaps", key_of(rows, np.asarray(source)), compute)
    whole = not splits.tokens[0].sampled and ids.size <= MOST_SEARCHED_TOKENS
    overlap = Overlap(
        ids.size // rows.shape[1],
        found["exact"],
        found["near"],
        whole,
        natural=float(found["natural"]),
        stock=float(found["stock"]),
        by_chance=span_beyond_chance(rows) > 4 * rows.shape[1],
    )
    return overlap, found["contexts"]


def _natural_copies(source: np.ndarray, length: int) -> float:
    """The share of the last training rows that mostly stand in the training data before them."""
    width = length if source.ndim == 1 else 1
    count = min(len(source) // width // 10, 256)
    if not count:
        return 0.0
    rows = np.asarray(source[-count * width :]).reshape(count, -1)
    return float(copied_rows(rows, source[: -count * width])[1].mean())


def _text_of(splits: Splits) -> Int[np.ndarray, "rows length"]:
    """The held-out tokens, with -1 for padding and for the tokens that frame a row."""
    real, task = splits.test, splits.task
    if real.mask is None or real.lengths is None:
        return real.x
    rows = np.where(real.mask, real.y, real.x)
    is_text = (np.arange(rows.shape[1]) < real.lengths[:, None]) & ~np.isin(rows, task.prefix + task.suffix)
    return np.where(is_text, rows, -1)


def _record_overlap(splits: Splits) -> Overlap | None:
    """Only exact copies count: rows that share a template or a system prompt are all near each other."""
    train, test = splits.records
    if train is None or test is None:
        return None
    by_row = dict(zip(test.rows.tolist(), test.digests(), strict=True))
    copied = np.array([by_row[row] in train.copies for row in splits.test.rows.tolist()])
    natural = 1 - len(train.copies) / train.copies.total()
    recurring = [test.copies[digest] > 1 for digest in by_row.values() if digest in train.copies]
    groups, stock = _leaked_groups(splits.all_train, splits.test), sum(recurring) / max(len(recurring), 1)
    return Overlap(train.copies.total(), copied, copied, True, groups, natural, stock)


def _leaked_groups(train: Examples, real: Examples) -> np.ndarray | None:
    return (
        None
        if train.documents is None or real.documents is None
        else np.isin(real.documents, train.documents)
    )


def _labelled_overlap(train: Examples, real: Examples, cache: Cache) -> Overlap:
    def compute() -> Arrays:
        (exact, near), some = real.copies_in(train), min(500, len(train) // 2)
        natural = train[:some].copies_in(train[some:])[1].mean() if near.mean() > 0.5 else 0.0
        return {"exact": exact, "near": near, "natural": np.array(natural)}

    found = cache.fetch("overlaps", key_of(train.searched, real), compute)
    leaked = _leaked_groups(train, real)
    whole = len(train.searched) == len(train)
    return Overlap(len(train), found["exact"], found["near"], whole, leaked, float(found["natural"]))


PLAN = TrustPlan
