"""Whether a run beats the predictor that ignores its input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ontogeny._questions.history import TEST, History, starts_untrained
from ontogeny._runtime.notes import noted
from ontogeny._schema.base import Assumption
from ontogeny._schema.profile import Baseline, Diagnosed
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import RowScores
from ontogeny._stats.own_metric import OwnMetric
from ontogeny._stats.structure import Structure
from ontogeny._tasks.base import Splits
from ontogeny._views.words import score

_LEAST_GAIN = 0.01
"""As a part of the baseline's loss."""
_RANKS_WELL, _RANKS_SURELY = 0.1, 0.25
"""Above an AUC of one half. Random weights can reach the first, where classes lie far apart."""
EVEN_CLASSES = 0.35
"""Where the baseline errs less often, one class dominates."""
_FEWER_ERRORS = 0.9
_FEWEST_ROWS = 50
_PROMISING_GAIN, _PROMISING_RANKING = 0.1, 0.2
"""Rows that leave so much in doubt are too few, however many they are."""


def judge_baseline(history: History, splits: Splits) -> Baseline:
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
        yield gain, _LEAST_GAIN * loss, _PROMISING_GAIN * loss
        if not splits.task.classifies and loss - gain.value < far_lower:
            yield _by_ratio(scores["loss"], splits, loss), _LEAST_GAIN * loss, np.inf
        if isinstance(splits.metric, OwnMetric) and not splits.task.classifies:
            yield _own_gain(scores, splits), 0, np.inf


def _by_ratio(losses: np.ndarray, splits: Splits, loss: float) -> Mean:
    """The gain with the error of the losses' ratio, which a baseline's own drift or outliers do not blur.

    A constant may suit one stretch of rows by luck, so the loss must be far below the targets' variance.
    """
    ratio = splits.structure.mean(losses) / loss
    return Mean.of((1 - ratio) * loss + ratio * splits.baseline.scores["loss"] - losses, splits.structure)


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


def baseline_findings(
    history: History, splits: Splits, baseline: Baseline, misread: list[Diagnosed]
) -> Iterator[Diagnosed]:
    if baseline.beaten:
        return
    metric, course = splits.metric, history.course(TEST, splits.metric, splits.structure)
    best = metric.mean(history.measured[course.best()][TEST], splits.structure).value
    told = (
        f"the best {metric.title} is {score(metric, best)}, and ignoring the input gives "
        f"{score(metric, baseline.score)} ({baseline.name})."
    )
    if baseline.beaten is None:
        rows, more = {
            "independent": ("rows", "more rows"),
            "grouped": ("rows from so few groups", "more groups"),
            "ordered": ("rows that resemble their neighbours", "a longer period, or more groups"),
        }[splits.structure.kind]
        message = f"{len(splits.test):,} {rows} cannot show whether the model beats its baseline: {told}"
        yield history.finding("no_better_than_baseline", "caution", None, message, f"Hold out {more}.")
        return
    message = f"No checkpoint clearly beats the baseline: {told}"
    if best > baseline.score if metric.higher_is_better else best < baseline.score:
        message += (
            " Random guesses can gain as much: neither its loss nor its ranking is clearly better."
            if metric.by_class
            else " That difference may be luck, or is too small to count."
        )
    yield history.finding("no_better_than_baseline", "problem", None, message, _remedy(splits, misread))


def _remedy(splits: Splits, misread: list[Diagnosed]) -> str:
    if misread:
        return f"Mend {misread[0].code} first: it may be the whole cause."
    remedy = (
        "Check first that the inputs reach the model as they did in training, then the labels and the "
        "learning rate."
    )
    if not splits.task.classifies:
        remedy += " If training scaled the targets, scale the outputs back with --forward."
    if splits.baseline.name == "the last value":
        remedy += " If the model forecasts further ahead than one row, this baseline knows more than it does."
    if guesses := " ".join(each.assumed for each in noted(Assumption)):
        remedy += f" This was assumed: {guesses}"
    return remedy
