"""A curve ends significantly worse than its best, and its training rows got worse too or are unknown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ontogeny._checks.base import BuiltIn, two_checkpoints
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST
from ontogeny._schema.profile import Severity
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.intervals import FEWEST_ROWS
from ontogeny._stats.metrics import LOSS
from ontogeny._views.words import change, moment

if TYPE_CHECKING:
    from ontogeny._profiler.watching.curves import Followed

_REMEDY = "Mix such data into training, lower the learning rate, or keep an earlier checkpoint."
_ON_ALL_ROWS = (
    "The training rows got worse too. Keep an earlier checkpoint. Next time lower the learning rate or let "
    "it decay, and check whether the training data changed on the way."
)
_AGAINST_THE_LOSS = (
    "That score got worse on the training rows too, while their loss fell. Keep an earlier checkpoint, or "
    "train with a loss that is closer to the metric."
)


def _rows_for_a_curve(run: Evidence) -> str | None:
    rows = len(run.splits.test)
    return None if rows >= FEWEST_ROWS else f"Only {rows} rows are scored: give at least {FEWEST_ROWS}."


class Forgetting(BuiltIn):
    """Reports the timeline's "forgotten" events, which `_profiler/watching/events.py` finds."""

    code = "forgetting"
    needs = (two_checkpoints, _rows_for_a_curve)

    def judge(self, run: Evidence) -> Iterator[Finding]:
        overfitting = run.answer("overfitting")
        for curve, best in run.worsened("forgotten"):
            is_whole = curve.watched.name == "test"
            # Another objective, such as label smoothing, does not explain why one kind of text got worse.
            is_objective = overfitting.objective_differs and (is_whole or not run.splits.used.vocabulary)
            is_explained = is_objective or (is_whole and overfitting.verdict == "underconfident")
            finding = worse_curve(run, curve, best, "got worse on", _REMEDY, is_explained=is_explained)
            if is_whole and curve.trained and finding.severity != "note":
                finding = replace(finding, remedy=_ON_ALL_ROWS)
                if (losses := curve.trained.course(LOSS).levels)[-1] < losses[best]:
                    finding = replace(finding, severity="caution", remedy=_AGAINST_THE_LOSS)
            yield finding


def _answers_held(run: Evidence, since: int) -> bool:
    """Whether the run is judged by its answers, and the last ones are no worse than at that checkpoint."""
    if not isinstance(metric := run.splits.metric, AnswerMetric):
        return False
    levels = run.history.course(TEST, metric, run.splits.structure).levels
    return bool(
        levels[-1] < levels[since] or (np.isclose(levels[-1], levels[since]) and levels[-1] < levels.max())
    )


def worse_curve(
    run: Evidence, curve: "Followed", best: int, verb: str, remedy: str, *, is_explained: bool
) -> Finding:
    """The finding for a curve that got worse. `is_explained` says that its loss may rise without harm."""
    name, since = curve.watched.name, run.steps[best]
    severity: Severity = (
        "caution" if curve.trained and not curve.metric.is_share and is_explained else "problem"
    )
    if name == "role=prompt":
        severity, remedy = "note", "That is usual where prompts are not trained on."
    elif name in ("test", "role=completion") and curve.metric is LOSS and _answers_held(run, best):
        severity = "note"
        remedy = (
            f"The {run.splits.metric.title} did not fall, so this matters only if you use its probabilities."
        )
    elif curve.watched.family == "tokens":
        severity = "note"
        remedy = "Look at such tokens if they matter to you. The loss as a whole did not clearly rise."
    message = (
        f"The model {verb} {'the held-out data' if name == 'test' else name} after {moment(since or 0)}: "
        f"{change(curve.metric, curve.held_out.course(curve.metric), best, subject='its')}."
    )
    return Finding(severity, message, remedy, since, name)
