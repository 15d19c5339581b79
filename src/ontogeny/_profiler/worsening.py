"""The curves that end clearly worse than their best: forgotten, or overfitted."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from ontogeny._data.splits import halves
from ontogeny._profiler.curves import Followed, class_counts
from ontogeny._questions.history import REAL, History
from ontogeny._runtime.cache import Arrays
from ontogeny._schema.profile import Diagnosed, RunResult, Severity
from ontogeny._stats.course import Course, is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import LOSS
from ontogeny._stats.structure import linearised
from ontogeny._tasks.base import Splits
from ontogeny._tasks.further import CLASS
from ontogeny._views.words import change, step

_FEWEST_ROWS = 16
_REMEDIES = {
    "forgetting": "Mix such data into training, lower the learning rate, or keep an earlier checkpoint.",
    "overfitting": "Give it more data or less weight in the mixture, or keep an earlier checkpoint.",
}


def worsening_findings(
    history: History, splits: Splits, followed: list[Followed], run: RunResult, seed: int
) -> list[Diagnosed]:
    """One finding for one cause: a few groups explain the whole set, and the whole set explains most."""
    if splits.used.real_rows_from == "train":
        followed = [each for each in followed if each.watched.name.startswith("eval:")]
    judge = partial(_finding, history, splits, run, seed, len(followed))
    distinct = [
        each for each in followed if (each.watched.family, each.watched.held_out[0][0]) != ("role", REAL)
    ]
    found = {each.watched.name: finding for each in distinct if (finding := judge(each))}
    whole = found.get("test")
    if run.overfitting.verdict in ("harmful", "overconfident") and whole is None:
        whole = history.finding("overfitting", "note", None, "", "")
    families = defaultdict(list)
    for each in followed:
        families[each.watched.family].append(found.get(each.watched.name))
    for family, members in families.items():
        alike = [each for each in members if each and whole and each.code == whole.code]
        if family and (len(alike) > len(members) / 2 or (family == CLASS and whole)):
            found = {name: each for name, each in found.items() if each not in alike}
        elif family not in ("", "role") and alike and whole and whole.code == "forgetting":
            found.pop("test", None)
    if "test" in found and found["test"].code == "overfitting" and run.overfitting.verdict is not None:
        del found["test"]  # The question has judged it, with a temperature.
    return list(found.values())


def _finding(
    history: History, splits: Splits, run: RunResult, seed: int, tries: int, followed: Followed
) -> Diagnosed | None:
    watched, metric, course = followed.watched, followed.metric, followed.held_out.course(followed.metric)
    judged, guessed = course, metric.badness(followed.baseline)
    if watched.label is not None:
        # An untrained model may call every row one class. Recall that was bought so is no loss.
        judged, guessed = _f1(history, splits, watched.label)
    if min(len(course.values[0]), len(guessed)) < _FEWEST_ROWS:
        return None
    size = splits.size(metric, course.levels.min())
    event = judged.worsening(halves(len(guessed), judged.structure, seed), size, tries)
    if event is None or not is_clear(Mean.of(guessed - judged.values[best := event[0]], judged.structure)):
        return None
    if watched.label is not None and not course.rises(best, -1, size):
        return None
    trained = followed.trained and followed.trained.course(LOSS)
    code = "overfitting" if trained and not trained.rises(best, -1) else "forgetting"
    severity: Severity = "note" if watched.name == "role=prompt" else "problem"
    if (
        not metric.is_share
        and (
            run.overfitting.objective_differs
            or (code, run.overfitting.verdict) == ("overfitting", "overconfident")
        )
        and trained
    ):
        severity = "caution"
    subject = "the held-out data" if watched.name == "test" else watched.name
    told = f"after step {step(history.steps[best])}: {change(metric, course, best, subject='its')}"
    message = (
        f"The model overfitted {subject} {told}."
        if code == "overfitting"
        else f"The model got worse on {subject} {told}."
    )
    remedy = "That is usual where prompts are not trained on." if severity == "note" else _REMEDIES[code]
    return history.finding(code, severity, best, message, remedy, watched.name)


def _f1(history: History, splits: Splits, label: int) -> tuple[Course, np.ndarray]:
    """One minus the class's F1 on the real rows, at each checkpoint and for the baseline."""

    def badness(scores: Arrays) -> np.ndarray:
        has, hits, called = class_counts(scores, label)
        return 1 - linearised(2 * hits, has + called) if has.any() else np.ones(len(has))

    structure = replace(splits.structure, weights=None)
    return Course([badness(each[REAL]) for each in history.measured], structure), badness(
        splits.baseline.scores
    )
