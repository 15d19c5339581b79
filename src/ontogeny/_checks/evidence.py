"""What the built-in checks are given to judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ontogeny._checks.public import Finding
from ontogeny._models.run import Checkpoint, Run
from ontogeny._models.runs.training_log import Trace
from ontogeny._questions.history import Answered, History
from ontogeny._schema.base import Answer
from ontogeny._schema.profile import RunResult
from ontogeny._tasks.base import Splits

if TYPE_CHECKING:
    from ontogeny._profiler.measuring.scored_run import ScoredRun
    from ontogeny._profiler.setup.verdict import Verdict
    from ontogeny._profiler.watching.curves import Followed


@dataclass(frozen=True)
class Evidence:
    """All that is known of one run. Before it is scored, that is only the first three fields."""

    scored: "ScoredRun"
    splits: Splits
    skipped: Mapping[str, Answer] = field(default_factory=dict)
    """The questions that will not be answered, by name."""
    curves: "Sequence[Followed]" = ()
    result: RunResult | None = None
    answered: Mapping[str, Answered] = field(default_factory=dict)
    setup: "Verdict | None" = None
    kept: Checkpoint | None = None
    found: dict[str, list[Finding]] = field(default_factory=dict)
    """The findings of the checks that have run so far, by code."""

    @property
    def source(self) -> Run:
        return self.scored.run

    @property
    def history(self) -> History:
        return self.scored.history(kept=self.kept)

    @property
    def steps(self) -> list[int | None]:
        """The steps of the checkpoints that are not known to be unusable."""
        return [each.step for each in self.scored.usable]

    @property
    def logged(self) -> tuple[Trace, Trace] | None:
        """The training and evaluation losses in the trainer's log, up to the last usable checkpoint."""
        if not (self.setup and self.steps and self.source.clock == "step"):
            return None
        log, last = self.setup.training.log, self.steps[-1]
        last = log.last_step if last is None else last
        return log.train_loss.until(last), log.eval_loss.until(last)

    def worsened(self, kind: str) -> "list[tuple[Followed, int]]":
        """The curves with an event of this kind, each with the place of its best checkpoint."""
        curves, steps = {each.watched.name: each for each in self.curves}, [each or 0 for each in self.steps]
        events = (each for each in self.history.events if each.kind == kind)
        return [(curves[each.curve], steps.index(round(each.step))) for each in events]

    def answer(self, question: str) -> Any:
        """The answer to a question, or None while it is still to come."""
        return getattr(self.result, question) if self.result else self.skipped.get(question)

    def details(self, question: str) -> Any:
        """What a question worked out for its checks, or None if it was not answered."""
        return self.answered[question].details if question in self.answered else None
