"""What each token would show if a model got it right, and the heaviest unbroken run of each row.

A token's weight is its negative log-probability under a 4-gram model of the other training text, so stock
phrases weigh little. A token weighs nothing if it can be copied from earlier in its row, or if its window
also occurs in the held-out data. A row's score is the largest total weight of an unbroken run of tokens that
are all the model's top prediction.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._questions.memorisation.repeats import Hashes, hashes_of

if TYPE_CHECKING:
    from ontogeny._tasks.language.queries import Queries

Marks = Bool[np.ndarray, " tokens"]
Weights = Float[np.ndarray, " tokens"]

ORDER = 4
SMOOTHING = 4.0
"""How many counts the next lower order is worth."""
_WINDOW_NATS = 32


@dataclass(frozen=True)
class Text:
    """Rows of any length, end to end."""

    ids: Int[np.ndarray, " tokens"]
    rows: Int[np.ndarray, " tokens"]
    columns: Int[np.ndarray, " tokens"]

    @classmethod
    def of(cls, inputs: np.ndarray, lengths: np.ndarray) -> "Text":
        rows, columns = np.nonzero(np.arange(inputs.shape[1]) < lengths[:, None])
        return cls(inputs[rows, columns], rows, columns)

    def grams(self, width: int) -> Hashes:
        """Of the window that ends at each token. Near the start of a row it is 0."""
        hashes = np.zeros(len(self.ids), np.uint64)
        hashes[width - 1 :] = hashes_of(self.ids, width)
        return hashes * (self.columns >= width - 1)

    def covered(self, ends: Marks, width: int) -> Marks:
        """The tokens of the windows that end at these."""
        return np.convolve(ends & (self.columns >= width - 1), np.ones(width))[width - 1 :] > 0

    def marks(self, queries: "Queries", right: Bool[np.ndarray, "rows asked"]) -> Marks:
        grid, (rows, asked) = np.zeros(queries.inputs.shape, bool), np.nonzero(right)
        grid[rows, queries.outputs[rows, asked] + 1] = True
        return grid[self.rows, self.columns]


class Run(NamedTuple):
    score: float
    start: int
    end: int


def window_width(train: Text) -> int:
    """Texts that share so many tokens in a row do not do so by chance."""
    shares = np.unique(train.ids, return_counts=True)[1] / len(train.ids)
    return int(np.clip(np.ceil(_WINDOW_NATS / max(float(-shares @ np.log(shares)), 1.0)), 6, 32))


class Surprise:
    """An interpolated 4-gram model of training text in which a repeated passage counts once.

    Boilerplate counts every time, so that its fragments are no surprise. Its marks are the ends of windows.
    """

    def __init__(self, train: Text, boilerplate: Marks, vocabulary: int, width: int) -> None:
        self.vocabulary, self.width = vocabulary, width
        self.windows = _Counts(windows := train.grams(width))
        counted = ~train.covered(_seen_before(windows), width) | train.covered(boilerplate, width)
        self.counts = []
        for order in range(1, ORDER + 1):
            kept = counted & (train.columns >= order - 1)
            self.counts.append([_Counts(each[kept]) for each in _grams_and_contexts(train, order)])

    def weights(self, text: Text, boilerplate: Marks) -> Weights:
        """Each token's surprise without its own passage."""
        own = text.covered(self.windows[text.grams(self.width)] > 0, self.width)
        chances = np.full(len(text.ids), 1 / self.vocabulary)
        for order, counts in enumerate(self.counts, start=1):
            hits, total = (
                (table[each] - own).clip(min=0)
                for table, each in zip(counts, _grams_and_contexts(text, order), strict=True)
            )
            chances = np.where(
                text.columns >= order - 1, (hits + SMOOTHING * chances) / (total + SMOOTHING), chances
            )
        short = self.width // 3
        copyable = _seen_before(text.grams(short) + text.rows.astype(np.uint64)) & (text.columns >= short)
        return -np.log(chances) * ~(copyable | text.covered(boilerplate, self.width))


def heaviest_runs(text: Text, weights: Weights, right: Marks, most: int) -> list[Run]:
    """At most one of each row, the heaviest first, without the weightless tokens at its ends."""
    labels, at = np.cumsum(~right | (text.columns == 0)), np.flatnonzero(right & (weights > 0))
    if not len(at):
        return []
    firsts = np.unique(labels[at], return_index=True)[1]
    scores, starts = np.add.reduceat(weights[at], firsts), at[firsts]
    ends, order = at[np.r_[firsts[1:], len(at)] - 1] + 1, np.argsort(-scores, kind="stable")
    best = order[np.sort(np.unique(text.rows[starts[order]], return_index=True)[1])]
    return [Run(float(scores[each]), int(starts[each]), int(ends[each])) for each in best[:most]]


def distinct(text: Text, weights: Weights, runs: list[Run], width: int) -> list[Run]:
    """The first find of each passage."""
    grams = text.grams(short := 2 * width // 3)
    rows = [grams[slice(*np.searchsorted(text.rows, text.rows[run.start] + np.arange(2)))] for run in runs]
    own = [[each for each in grams[run.start : run.end].tolist() if each] for run in runs]
    in_row, in_run = [set(each.tolist()) - {0} for each in rows], list(map(set, own))

    def lies_in(one: int, other: int) -> bool:
        if in_run[one].isdisjoint(in_row[other]):
            return False
        score, start, end = runs[one]
        shared = np.convolve(np.isin(grams[start:end], list(in_row[other])), np.ones(short))[short - 1 :] > 0
        continues = bool(own[other]) and own[one][0] in in_run[other] and own[other][-1] in in_run[one]
        return continues or weights[start:end][shared].sum() > 2 * score / 3

    groups = np.arange(len(runs))
    for one, other in combinations(range(len(runs)), 2):
        if groups[one] != groups[other] and (lies_in(one, other) or lies_in(other, one)):
            first, second = sorted(groups[[one, other]])
            groups[groups == second] = first
    return [runs[first] for first in np.unique(groups)]


class _Counts:
    def __init__(self, hashes: Hashes) -> None:
        self.keys, self.counts = np.unique(np.append(hashes, ~np.uint64(0)), return_counts=True)

    def __getitem__(self, hashes: Hashes) -> np.ndarray:
        at = np.searchsorted(self.keys, hashes)
        return self.counts[at] * (self.keys[at] == hashes)


def _grams_and_contexts(text: Text, order: int) -> tuple[Hashes, Hashes]:
    contexts = np.roll(text.grams(order - 1), 1) if order > 1 else np.zeros(len(text.ids), np.uint64)
    return text.grams(order), contexts


def _seen_before(hashes: Hashes) -> Marks:
    seen = np.ones(len(hashes), bool)
    seen[np.unique(hashes, return_index=True)[1]] = False
    return seen
