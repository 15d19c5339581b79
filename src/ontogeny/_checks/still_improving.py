"""The last checkpoint is the one to keep, and the run gained significantly over its last quarter."""

from collections.abc import Iterator
from dataclasses import dataclass

from ontogeny._checks.base import BuiltIn, held_out_rows, two_checkpoints
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST
from ontogeny._stats.metrics import LOSS
from ontogeny._views.words import change, moment


@dataclass
class StillImproving(BuiltIn):
    code = "still_improving"
    needs = (held_out_rows, two_checkpoints)

    earliest: float = 0.4
    latest: float = 0.75
    """Where the checkpoint to compare with may lie, as shares of the run."""
    least_gain: float = 0.2
    """As a share of the change that is large enough to matter."""

    def missing(self, run: Evidence) -> str | None:
        if (missing := super().missing(run)) or run.result is None or self._start(run) is not None:
            return missing
        span = f"between {self.earliest:.0%} and {self.latest:.0%}"
        return f"No checkpoint lies {span} of the run: save more often."

    def judge(self, run: Evidence) -> Iterator[Finding]:
        history, splits, start = run.history, run.splits, self._start(run)
        if start is None or not splits.has_test or history.kept != len(history) - 1:
            return
        for metric in (splits.metric, LOSS):
            course, since = history.course(TEST, metric, splits.structure), history.steps[start]
            if course.levels[-1] > course.levels[start]:
                return  # A falling loss is no gain while the metric gets worse.
            least = max(self.least_gain * splits.size(metric, course.levels[-1]), course.wobble())
            if course.rises(-1, start, least):
                message = (
                    f"The run was still improving: since {moment(since)} {change(metric, course, start)}."
                )
                yield Finding("note", message, "Training for longer would probably help.", since)
                return

    def _start(self, run: Evidence) -> int | None:
        """The place of the checkpoint to compare the last with."""
        last = run.steps[-1] or 0
        steps = enumerate(run.steps)
        return max(
            (at for at, step in steps if step and self.earliest * last <= step <= self.latest * last),
            default=None,
        )
