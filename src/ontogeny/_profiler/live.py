"""A profile of a run that is under way. Of its checkpoints, only the latest still has weights."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn, cast

from torch import nn

from ontogeny._models.run import Checkpoint, Run
from ontogeny._profiler.profiler import Outcome, Profiler
from ontogeny._profiler.scored_run import ScoredRun
from ontogeny._profiler.scoring import Failure, Measured, Scorer
from ontogeny._profiler.setup.decide import Decision, decide
from ontogeny._profiler.setup.trials import Trials
from ontogeny._questions.history import Answered, History
from ontogeny._questions.plan import Plan, Request
from ontogeny._questions.registry import Question
from ontogeny._runtime.cache import NO_CACHE
from ontogeny._runtime.keys import key_of
from ontogeny._tasks.base import Splits, Task
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.setup import Setup

_NO_WEIGHTS = {
    "reason": "It needs the weights of an earlier step, and the monitor keeps none.",
    "remedy": "Save the run with a Recorder, and profile that.",
}
_PUT_OFF = {
    "reason": "It needs further passes, which the monitor does not make at every step.",
    "remedy": "Ask the monitor for its report(), or name the question in `only`.",
}


@dataclass(frozen=True, kw_only=True)
class LiveRun(Run):
    """`profile` reads the data and plans for it as for any run, and then hands over."""

    take_over: Callable[[Any, Callable[[], Any]], Any] = field(compare=False)
    """Takes the profiler, and the function that makes the report from what the profiler has."""
    setup: Callable[[type[Task], Inputs], Setup] | None = field(default=None, compare=False)
    """Gives the set-up that a resumed run began with."""


@dataclass
class Observation:
    step: int
    measured: Measured = field(default_factory=dict)
    failure: Failure | None = None
    model: nn.Module | None = None

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.step, f"step {self.step}", _gone if self.model is None else self.model)


class _NoWeightsError(Exception):
    """A measurement is wanted of a checkpoint that cannot be measured."""


def _gone() -> NoReturn:
    raise _NoWeightsError


class _LiveScores(ScoredRun):
    def __init__(self, name: str, observations: list[Observation], scorer: Scorer) -> None:
        by_checkpoint, self.latest = {each.checkpoint(): each for each in observations}, observations[-1]
        super().__init__(Run(name, tuple(by_checkpoint)), scorer)
        self.measured = {checkpoint: each.measured for checkpoint, each in by_checkpoint.items()}
        self.failures = {
            checkpoint: each.failure for checkpoint, each in by_checkpoint.items() if each.failure
        }
        self.live = None if self.latest.model is None else self.run.checkpoints[-1]
        """The one that may be measured."""
        self.of_latest: dict[str, _LiveScores] = {}
        """What those questions see that are asked of the latest checkpoint, whichever is kept."""

    def measure(self, requests: Iterable[tuple[str, Request]]) -> bool:
        """What an earlier profile measured is new to this one when it is first asked for."""
        requests, usable, known = list(requests), self.usable, dict(self.keys)
        for question, request in requests:
            key, asked = key_of(request.measurement), request.among(usable)
            if (
                known
                and question
                and any(key not in self.measured[each] for each in asked if each != self.live)
            ):
                raise _NoWeightsError
        is_new = super().measure(requests)
        if not (known or is_new):
            self._set_copies_aside()
        if (failure := self.failures.get(self.run.checkpoints[-1])) and failure.status != "duplicate":
            self.latest.failure = failure
        return is_new or self.keys != known

    def history(self, question: str = "", kept: Checkpoint | None = None) -> History:
        if question in self.of_latest:
            return ScoredRun.history(self.of_latest[question], question)
        return super().history(question, kept)

    def without(self, checkpoints: Iterable[Checkpoint]) -> "_LiveScores":
        rest, gone = copy.copy(self), Failure("unreadable", "its weights are gone")
        rest.failures, rest.of_latest = self.failures | dict.fromkeys(checkpoints, gone), {}
        return rest

    def lacking(self, question: str) -> list[Checkpoint]:
        """The steps that were observed without this question, or with other options for it."""
        keys = {key for (asker, _), key in self.keys.items() if asker == question}
        return [each for each in self.usable if not keys <= self.measured[each].keys()]

    def _has_weights(self, checkpoint: Checkpoint) -> bool:
        return checkpoint == self.live


class LiveProfiler(Profiler):
    """Its observations have the scores of all curves, except a last one that has its model."""

    observations: list[Observation]
    is_thorough = False
    """Whether to make the questions' further rounds. Those that are named in `only` always get theirs."""

    def _decide(self, trials: Trials) -> Decision:
        run = cast(LiveRun, trials.inputs.run)
        return decide(trials, run.setup(trials.kind, trials.inputs) if run.setup else None, is_trained=False)

    @cached_property
    def requests(self) -> list[tuple[str, Request]]:
        """Planned once, since planning draws rows and fits generators."""
        return list(super()._first_round())

    def _first_round(self) -> Iterator[tuple[str, Request]]:
        return iter(self.requests)

    @cached_property
    def _planned(self) -> tuple[Splits, dict[Question, Plan]]:
        return self.splits, dict(self.plans)

    def profile(self) -> list[Outcome]:
        """Each time as if for the first, so that nothing that was concluded early stays."""
        (self.splits, plans), self.scored = self._planned, []
        try:
            return super().profile()
        finally:
            self.plans, self.scored = dict(plans), []

    def _scored(self, run: Run, code: str) -> ScoredRun:
        return _LiveScores(run.name, self.observations, Scorer(self.loader, NO_CACHE, code))

    def _answer(self, scored: Any, questions: list[Question], kept: Checkpoint | None) -> dict[str, Answered]:
        live, answered = scored.live, {}
        for question in questions:
            goes_on = self.is_thorough or self.is_narrowed
            scored.live = live if goes_on else None
            own = scored.without(lacking) if (lacking := scored.lacking(question.name)) else scored
            answered[question.name] = self._as_far_as_possible(own, question, kept, goes_on)
            if lacking:
                scored.of_latest[question.name] = own.of_latest.get(question.name, own)
        scored.live = live
        return answered

    def _as_far_as_possible(
        self, scored: _LiveScores, question: Question, kept: Checkpoint | None, goes_on: bool
    ) -> Answered:
        """In full; of the latest step in place of the kept; without further rounds; of the latest alone."""
        name, first_round, in_full = question.name, dict(scored.keys), super()._answer

        def attempt(of_latest: _LiveScores | None) -> Answered | None:
            scored.of_latest |= {name: of_latest} if of_latest else {}
            with suppress(_NoWeightsError):
                return in_full(of_latest or scored, [question], kept)[name]
            scored.keys = dict(first_round)
            scored.of_latest.pop(name, None)
            return None

        if scored.usable:
            if answered := attempt(None) or attempt(scored):
                return answered
            with suppress(KeyError):  # Not every answer can do without them.
                return question.part("answer").answer(scored.history(name, kept), self.plans[question])
        *earlier, latest = scored.run.checkpoints
        if latest in scored.usable and (answered := attempt(scored.without(earlier))):
            return answered
        del self.plans[question]
        return Answered(question.schema(status="undecided", **(_NO_WEIGHTS if goes_on else _PUT_OFF)))
