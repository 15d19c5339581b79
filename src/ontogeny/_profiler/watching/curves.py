"""Each watched set of targets, followed through a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ontogeny._profiler.watching.scored import Scored, f1_shortfall
from ontogeny._profiler.watching.watched import Selection, Watched
from ontogeny._profiler.watching.watchlist import Watchlist
from ontogeny._questions.history import TEST, History
from ontogeny._runtime.cache import Arrays
from ontogeny._schema.profile import Curve
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.course import Course
from ontogeny._stats.metrics import ACCURACY, AUC, AVERAGE_PRECISION, F1, LOSS, Metric
from ontogeny._stats.own_metric import OwnMetric
from ontogeny._stats.structure import Structure, ranks
from ontogeny._tasks.base import Splits
from ontogeny._views.curves import ANSWERS


@dataclass(frozen=True)
class Followed:
    watched: Watched
    metric: Metric
    held_out: Scored
    trained: Scored | None
    baseline: Arrays

    def judged(self, history: History, splits: Splits) -> Course:
        """The held-out course by which to judge it. For a class that is its F1, and not its recall.

        A model may call every row one class, and recall that was bought so does not count.
        """
        if (label := self.watched.label) is None:
            return self.held_out.course(self.metric)
        shortfalls = [f1_shortfall(each[TEST], label) for each in history.measured]
        return Course(shortfalls, replace(splits.structure, weights=None))

    def curve(self, history: History, splits: Splits) -> Curve:
        metric, structure, trained = self.metric, self.held_out.structure, self.trained
        means = [metric.mean(each, structure) for each in self.held_out.checkpoints]
        has_baseline = splits.task.has_baseline and self.watched.family != "probe"
        has_baseline &= not isinstance(metric, AnswerMetric)
        return Curve(
            name=self.watched.name,
            unit=splits.task.unit if metric is LOSS else metric.name,
            value=history.spread(each.value for each in means),
            interval=history.spread(each.interval() if each.rows > 1 else None for each in means),
            train_value=history.means(list(map(metric.values, trained.checkpoints)), trained.structure)
            if trained
            else (),
            baseline=metric.mean(self.baseline, structure).value if has_baseline else None,
            documents=means[0].rows if structure.groups is None else structure.groups.max() + 1,
        )


def follow(history: History, splits: Splits, watchlist: Watchlist) -> list[Followed]:
    """A metric of the answers gets one curve of its own, and the others follow the loss."""
    followed, curves, usual = [], watchlist.curves, splits.metric
    if isinstance(usual, AnswerMetric) and usual.name not in splits.task.kept_scores:
        own = replace(curves[0], name=ANSWERS, family="role", metric=usual)
        curves, usual = [curves[0], own, *curves[1:]], LOSS
    for watched in curves:
        scored = partial(_scored, watched.narrow, splits, watchlist)
        held_out, guessed = (
            scored(each, watched.held_out) for each in (history.measured, [watchlist.baselines])
        )
        if held_out is None or guessed is None:
            continue
        metric = watched.metric or usual
        if watched.name != "test" and not _says_something(metric, held_out.checkpoints[-1]):
            metric = ACCURACY if splits.used.classes else LOSS
        followed.append(
            Followed(
                watched, metric, held_out, scored(history.measured, watched.trained), guessed.checkpoints[0]
            )
        )
    return followed


def _says_something(metric: Metric, scores: Arrays) -> bool:
    """A group may have only one class, or lack what the user's function needs."""
    if isinstance(metric, OwnMetric):
        return metric.has_value(scores)
    return metric not in (AVERAGE_PRECISION, AUC, F1) or len(set(scores["target"])) > 1


def _scored(
    narrow: Callable[[Scored], Scored | None],
    splits: Splits,
    watchlist: Watchlist,
    measured: Sequence[Mapping[str, Arrays]],
    selection: Selection,
) -> Scored | None:
    if not selection:
        return None

    def joined(by_set: Mapping[str, Arrays]) -> Arrays:
        keys = [key for key in by_set[selection[0][0]] if all(key in by_set[name] for name, _ in selection)]
        return {key: np.concatenate([by_set[name][key][rows] for name, rows in selection]) for key in keys}

    rows = joined(watchlist.rows)
    looks_ordered = selection[0][0] == TEST and splits.structure.times is not None
    groups, times = rows.get("documents"), rows.get("times", rows["rows"] if looks_ordered else None)
    structure = Structure(
        None if groups is None else ranks(groups),
        None if times is None else ranks(times),
        rows.get("weights"),
    )
    return narrow(Scored(list(map(joined, measured)), structure))
