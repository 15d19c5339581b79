"""Each watched set of targets, followed through a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ontogeny._profiler.watchlist import Selection, Watched, Watchlist
from ontogeny._questions.history import REAL, History
from ontogeny._runtime.cache import Arrays
from ontogeny._schema.profile import Curve
from ontogeny._stats.course import Course
from ontogeny._stats.metrics import ACCURACY, AVERAGE_PRECISION, LOSS, Metric
from ontogeny._stats.structure import Structure, ranks
from ontogeny._tasks.base import Splits

RECALL = Metric("recall", "recall", lambda rows: rows["recall"])


@dataclass(frozen=True)
class Scored:
    """Some rows' scores at each checkpoint."""

    checkpoints: list[Arrays]
    structure: Structure

    def course(self, metric: Metric) -> Course:
        return Course([metric.badness(each) for each in self.checkpoints], self.structure)


@dataclass(frozen=True)
class Followed:
    watched: Watched
    metric: Metric
    held_out: Scored
    trained: Scored | None
    baseline: Arrays

    def curve(self, history: History, splits: Splits) -> Curve:
        metric, structure, trained = self.metric, self.held_out.structure, self.trained
        means = [metric.mean(each, structure) for each in self.held_out.checkpoints]
        return Curve(
            name=self.watched.name,
            unit=splits.task.unit if metric is LOSS else metric.name,
            value=history.spread(each.value for each in means),
            interval=history.spread(each.interval() if each.rows > 1 else None for each in means),
            train_value=history.means(list(map(metric.values, trained.checkpoints)), trained.structure)
            if trained
            else (),
            baseline=metric.mean(self.baseline, structure).value,
            documents=means[0].rows if structure.groups is None else structure.groups.max() + 1,
        )


def follow(history: History, splits: Splits, watchlist: Watchlist) -> list[Followed]:
    followed = []
    for watched in watchlist.curves:
        held_out = _scored(history.measured, watched.held_out, watched.label, splits, watchlist)
        guessed = _scored([watchlist.baselines], watched.held_out, watched.label, splits, watchlist)
        assert held_out and guessed
        metric = splits.metric if watched.label is None else RECALL
        if metric is AVERAGE_PRECISION and len(set(held_out.checkpoints[0]["positive"])) < 2:
            metric = ACCURACY
        trained = _scored(history.measured, watched.trained, watched.label, splits, watchlist)
        followed.append(Followed(watched, metric, held_out, trained, guessed.checkpoints[0]))
    return followed


def _scored(
    measured: Sequence[Mapping[str, Arrays]],
    selection: Selection,
    label: int | None,
    splits: Splits,
    watchlist: Watchlist,
) -> Scored | None:
    if not selection:
        return None

    def joined(by_set: Mapping[str, Arrays]) -> Arrays:
        keys = by_set[selection[0][0]]
        return {key: np.concatenate([by_set[name][key][rows] for name, rows in selection]) for key in keys}

    rows = joined(watchlist.rows)
    looks_ordered = selection[0][0] == REAL and splits.structure.times is not None
    groups, times = rows.get("documents"), rows.get("times", rows["rows"] if looks_ordered else None)
    structure = Structure(
        None if groups is None else ranks(groups),
        None if times is None else ranks(times),
        rows.get("weights"),
    )
    scored = Scored(list(map(joined, measured)), structure)
    return scored if label is None else _recalled(scored, label)


def _recalled(scored: Scored, label: int) -> Scored | None:
    """The rows that have the class, each weighed by how often."""
    counts = class_counts(scored.checkpoints[0], label)[0]
    if not (rows := counts > 0).any():
        return None
    checkpoints = [
        {"loss": each["loss"][rows], "recall": class_counts(each, label)[1][rows] / counts[rows]}
        for each in scored.checkpoints
    ]
    return Scored(
        checkpoints, replace(scored.structure[rows], weights=counts[rows] if counts.max() > 1 else None)
    )


def class_counts(scores: Arrays, label: int) -> list[np.ndarray]:
    """For each row: its targets of the class, those that were predicted, and all its predictions of it."""
    if "class_counts" in scores:
        return [
            scores[name][:, label].astype(float) for name in ("class_counts", "class_hits", "class_called")
        ]
    has, called = scores["target"] == label, scores["predicted"] == label
    return [each.astype(float) for each in (has, has & called, called)]
