"""Held-out rows that the training data gives away, and whether they flatter the score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool

from ontogeny._questions.history import TEST, History
from ontogeny._schema.profile import Diagnosed
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import FEWEST_ROWS, Mean
from ontogeny._stats.metrics import LOSS, RowScores
from ontogeny._views.words import moment, score

if TYPE_CHECKING:
    from ontogeny._tasks.base import Splits

_LEAST_SHARE = 0.01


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


def leakage(history: History, splits: "Splits", overlap: Overlap) -> Iterator[Diagnosed]:
    for leaked, how, remedy in (
        (overlap.grouped, "are from groups that occur in training", "Split by group, and train again."),
        (
            overlap.near,
            "repeat training data",
            "Take the copies out of the held-out rows, or deduplicate before you split.",
        ),
    ):
        if leaked is None or leaked.mean() <= _LEAST_SHARE:
            continue
        told = f"{leaked.sum():,} of the {len(leaked):,} held-out rows {how}"
        if (~leaked).sum() >= FEWEST_ROWS:
            flattered, effect = _effect(history.measured[history.kept][TEST], splits, leaked)
            at = f", at {moment(history.steps[history.kept])}," * (len(history) > 1)
            effect = f"Without them{at} {effect}."
            if leaked is overlap.near and overlap.stock > 0.5:
                flattered = False
                effect += " Most recur among the held-out rows too, as boilerplate would in new data."
            elif leaked is overlap.near and overlap.by_chance:
                flattered = False
                effect += " Rows this short repeat by chance."
        elif leaked is overlap.near and overlap.natural > 0.5:
            flattered = False
            effect = "Training rows repeat each other too, so the inputs may just take few values."
        else:
            flattered, effect = True, "So the score says next to nothing about new data."
        yield history.finding(
            "leakage", "problem" if flattered else "caution", None, f"{told}. {effect}", remedy
        )


def _effect(scores: RowScores, splits: "Splits", leaked: np.ndarray) -> tuple[bool, str]:
    """Whether the leaked rows clearly flatter the metric or the loss, and by enough to matter."""
    structure, told = splits.structure, []
    for metric in (splits.metric, LOSS):
        whole = metric.mean(scores, structure)
        rest = metric.mean({name: each[~leaked] for name, each in scores.items()}, structure[~leaked])
        values = metric.badness(scores)
        advantage = Mean.of(values[~leaked], structure[~leaked]).minus(
            Mean.of(values[leaked], structure[leaked])
        )
        without, within = score(metric, rest.value), score(metric, whole.value)
        told.append(
            f"the {metric.title} is " + ("the same" if without == within else f"{without}, not {within}")
        )
        if is_clear(advantage) and abs(rest.value - whole.value) > splits.size(metric, whole.value):
            return True, told[-1]
    return False, told[0]
