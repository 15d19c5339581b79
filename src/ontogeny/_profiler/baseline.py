"""Whether a run beats the predictor that ignores its input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ontogeny._questions.history import TEST, History, starts_untrained
from ontogeny._schema.profile import Baseline
from ontogeny._stats.baseline import EVEN_CLASSES, gain_by_ratio
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import RowScores
from ontogeny._stats.own_metric import OwnMetric
from ontogeny._stats.structure import Structure
from ontogeny._tasks.base import Splits

_LEAST_GAIN = 0.01
"""As a part of the baseline's loss."""
_RANKS_WELL, _RANKS_SURELY = 0.1, 0.25
"""Above an AUC of one half. Random weights can reach the first, where classes lie far apart."""
_FEWER_ERRORS = 0.9
_FEWEST_ROWS = 50
_PROMISING_GAIN, _PROMISING_RANKING = 0.1, 0.2
"""Rows that leave so much in doubt are too few, however many they are."""


def judge_baseline(history: History, splits: Splits) -> Baseline | None:
    if not splits.task.has_baseline:
        return None
    structure, guess = splits.structure, splits.baseline.scores
    loss = structure.mean(guess["loss"])
    gains = list(_gains(history, splits, loss))
    beaten: bool | None = any(is_clear(gain, least, 2 * len(history)) for gain, least, _ in gains)
    few = len(splits.test) < _FEWEST_ROWS
    if not beaten and any(gain.value > (least if few else promising) for gain, least, promising in gains):
        beaten = None
    return Baseline(
        name=splits.baseline.name, loss=loss, score=splits.metric.mean(guess, structure).value, beaten=beaten
    )


def _gains(history: History, splits: Splits, loss: float) -> Iterator[tuple[Mean, float, float]]:
    """Each way in which a checkpoint may beat the baseline, the least that counts, and what is promising."""
    rankings = [_ranking(each[TEST], splits.structure) for each in history.measured]
    later = [each.value for each in rankings[len(history) // 2 :] if each is not None]
    far_lower = min(loss, splits.task.units(splits.test)[0]) / 2
    for step, measured, ranking in zip(history.steps, history.measured, rankings, strict=True):
        scores = measured[TEST]
        if step == 0 and len(history) > 1 and starts_untrained(history, splits):
            continue  # What random weights gain is luck.
        if ranking is not None:
            # A classifier that ranks well has beaten it, whatever its loss. An untrained one may by luck.
            if step != 0 or len(history) == 1:
                yield (
                    ranking,
                    _RANKS_WELL if _chooses_well(scores, splits) else _RANKS_SURELY,
                    _PROMISING_RANKING,
                )
            # Where the held-out classes have other shares, even a constant can have a lower loss.
            if not is_clear(ranking):
                continue
            # Weights that wander sort the classes a little now and then. What was learned lasts.
            if 2 * np.mean(later) < ranking.value < _RANKS_WELL:
                continue
        gain = Mean.of(splits.baseline.scores["loss"] - scores["loss"], splits.structure)
        size = splits.task.magnitude(loss)
        yield gain, _LEAST_GAIN * size, _PROMISING_GAIN * size
        if splits.task.predicts_values and loss - gain.value < far_lower:
            # A constant may suit one stretch of rows by luck, hence far below the targets' variance too.
            by_ratio = gain_by_ratio(scores["loss"], splits.baseline.scores["loss"], splits.structure)
            yield by_ratio, _LEAST_GAIN * loss, np.inf
        if isinstance(splits.metric, OwnMetric) and not splits.task.classifies:
            yield _own_gain(scores, splits), 0, np.inf


def _chooses_well(scores: RowScores, splits: Splits) -> bool:
    """Whether it errs less than the baseline. Where one class dominates, that says nothing against it."""
    own, guessed = (splits.structure.mean(each["error"]) for each in (scores, splits.baseline.scores))
    return guessed < EVEN_CLASSES or own < _FEWER_ERRORS * guessed


def _own_gain(scores: RowScores, splits: Splits) -> Mean:
    """A regressor may be good in the user's metric, such as a correlation, and bad in squared error.

    A constant may suit that metric better than the mean does, so its outputs for other rows are a rival too.
    """
    rivals = splits.baseline.scores, {**scores, "outputs": np.roll(scores["outputs"], 1, axis=0)}
    gains = [splits.metric.difference(scores, each, splits.structure) for each in rivals]
    return min(gains, key=lambda gain: gain.value - gain.half_width())


def _ranking(scores: RowScores, structure: Structure) -> Mean | None:
    """The AUC above one half. A few rows can all rank well by luck, so its error is at least chance's."""
    if "ranking" not in scores:
        return None
    rows, several = len(scores["ranking"]), "class_counts" in scores
    counts = scores["class_counts"].sum(axis=0) if several else np.bincount(scores["target"].astype(int))
    if not len(counts := counts[(counts >= 2) & (counts <= rows - 2)]):
        return None
    by_chance = np.sqrt(np.mean((rows + 1) / (12 * counts * (rows - counts))) / max(len(counts) - 1, 1))
    found = Mean.of(scores["ranking"] - 0.5, structure)
    return replace(found, standard_error=max(found.standard_error, float(by_chance)))
