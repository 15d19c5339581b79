"""`profile`, held open: the data is read once, and checkpoints arrive one by one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from ontogeny._commands.monitor.journal import Journal, Problems, stored_setup
from ontogeny._commands.output import cache_in, delivered
from ontogeny._commands.profile.command import profile
from ontogeny._commands.report import Report
from ontogeny._profiler.live import LiveProfiler, LiveRun, Observation
from ontogeny._questions.registry import QUESTIONS
from ontogeny._runtime.notes import DataFolder, Input, Name, note, noted, taking_notes, warn
from ontogeny._runtime.out_folder import RESULT, observations_in
from ontogeny._schema.base import Assumption, Notice
from ontogeny._schema.options import Options
from ontogeny._tasks.text.corpus import CorpusSplits
from ontogeny._views.words import counted

_DEAR = ("order", "context")
"""On a corpus, each of these costs more than all the other questions together."""
_LEFT_OUT = ("The monitor leaves it out by default, because it would slow training.", "Name it in `only`.")


class Session:
    """Making one reads the data, and what the folder holds of the run so far."""

    def __init__(
        self, out: Path, keywords: dict[str, Any], first: Observation, homes: tuple[Path, ...]
    ) -> None:
        self._out, self._keywords, self._redact = out, keywords, bool(keywords.get("redact"))
        folder = observations_in(out, redact=self._redact)
        setup = stored_setup(folder, first.step)
        run = LiveRun(
            out.absolute().name, (first.checkpoint(),), homes, take_over=self._take_over, setup=setup
        )
        profile(run, **{"cache": cache_in(out, None).folder, "progress": False} | keywords)  # type: ignore[arg-type]
        self._journal = Journal(folder, self._profiler)
        self._read()

    def _take_over(self, profiler: LiveProfiler, answer: Callable[[], Report]) -> None:
        self._profiler, self._answer = profiler, answer
        if isinstance(profiler.splits, CorpusSplits) and not profiler.is_narrowed:
            for question in (each for each in QUESTIONS if each.name in _DEAR and each in profiler.plans):
                if not self._keywords.keys() & (question.options.model_fields.keys() - Options.model_fields):
                    del profiler.plans[question]
                    profiler.skipped[question] = _LEFT_OUT
        _ = profiler.requests  # Planning takes notes too.
        self._notes: list[Any] = [
            each for kind in (Notice, Assumption, Input, DataFolder, Name) for each in noted(kind)
        ]

    def _read(self) -> None:
        stored = list(self._journal.read())
        self._profiler.observations = [each for each, _ in stored]
        self._left_out = len(self._journal.steps()) - len(stored)
        self.warned: Problems = stored[-1][1] if stored else set()

    @property
    def last_step(self) -> int | None:
        return self._profiler.observations[-1].step if self._profiler.observations else None

    def go_back_to(self, step: int) -> Path | None:
        """What was seen beyond it belongs to a course that training has left. Returns where that now is."""
        outdated = [each for each in self._journal.steps() if each >= step]
        if not outdated or outdated == [step] == [self.last_step]:
            return None
        folder = self._journal.set_aside(outdated, self._out / RESULT)
        self._read()
        return folder

    def observe(self, step: int, model: nn.Module, *, thorough: bool) -> Report:
        earlier = [each for each in self._profiler.observations if each.step < step]
        for each in earlier:
            each.model = None
        self._profiler.observations = [*earlier, latest := Observation(step, model=model)]
        try:
            return self.report(thorough=thorough)
        finally:
            if not (latest.measured or latest.failure):
                self._profiler.observations = earlier

    @taking_notes
    def report(self, *, thorough: bool) -> Report:
        self._recall()
        self._profiler.is_thorough = thorough
        report = self._answer()
        if (keep := report.runs[0].keep) and keep.step != self.last_step:
            warn(
                "weights_not_saved",
                f"The monitor saves no weights. To use those of step {keep.step}, take them from your "
                "trainer's checkpoints, or add a Recorder.",
            )
        return delivered(report, None, redact=self._redact)

    def store(self) -> None:
        if self._profiler.observations:
            self._journal.write(self._profiler.observations[-1], self.warned)

    @taking_notes
    def guarding_inputs(self, write: Callable[[], None]) -> None:
        self._recall()
        write()

    def _recall(self) -> None:
        note(*self._notes)
        if self._left_out:
            warn(
                "observations_left_out",
                f"Of {self._journal.folder}, {counted(self._left_out, 'step')} cannot be used: damaged, or "
                "measured with other data or options. To continue a report, give the same ones.",
            )
