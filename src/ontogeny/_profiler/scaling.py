"""Whether the inputs reach the model as in training: no other usual scaling may suit it far better."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ontogeny._errors import InputError
from ontogeny._models.forward import NonFiniteError, Predictor
from ontogeny._models.scalings import usual_scalings
from ontogeny._profiler.baseline import EVEN_CLASSES
from ontogeny._questions.history import History
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.progress import ignore
from ontogeny._schema.profile import Diagnosed
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.labelled import LabelledSplits, LabelledTask
from ontogeny._views.words import figures

RESCALED = "rescaled"
_ROWS = 512
_MOST_LEFT = 0.75
"""Of the loss and of the errors. Larger inputs make a barely trained model surer, but little more right."""
_MOST_MISRANKED = 0.9
"""Where one class dominates, a shift of the inputs may only undo class weights. So the AUC must gain too."""


@dataclass(frozen=True, eq=False)
class Rescaled(Measurement):
    """The first rows' scores as they are, which are numbered 0, and for each task that the model bears."""

    forward: Pass
    tasks: tuple[LabelledTask, ...]

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        rows, scores = self.forward.examples[:_ROWS], {0: outputs[0]}
        for number, task in enumerate(self.tasks, start=1):
            with suppress(NonFiniteError, InputError):
                scores[number] = task.run(predictor, Pass(task, rows), {}, ignore)
        return {
            f"{name} {number}": each[name][:_ROWS]
            for number, each in scores.items()
            for name in ("loss", "error", "ranking")
            if name in each
        }


@dataclass(frozen=True)
class ScalingTrial:
    """It is made on the last checkpoint, and on training rows where there are any."""

    splits: Splits
    may_fail: bool

    @cached_property
    def _tasks(self) -> dict[str, LabelledTask]:
        if not isinstance(splits := self.splits, LabelledSplits):
            return {}
        found = usual_scalings(splits.task.preprocessing, splits.train, may_fail=self.may_fail)
        return {name: replace(splits.task, preprocessing=each) for name, each in found.items()}

    @cached_property
    def requests(self) -> list[tuple[str, Request]]:
        if not self._tasks:
            return []
        forward = Pass(self.splits.task, self.splits.seen or self.splits.real)
        return [("", Request(RESCALED, Rescaled(forward, tuple(self._tasks.values())), -1))]

    def findings(self, history: History) -> list[Diagnosed]:
        found = history.measured[-1].get(RESCALED, {})
        better = {
            name: float(found[f"loss {number}"].mean())
            for number, name in enumerate(self._tasks, start=1)
            if f"loss {number}" in found and self._is_far_better(found, number)
        }
        if not better:
            return []
        name, rows = min(better, key=better.__getitem__), "training" if self.splits.seen else "scored"
        message = (
            f"The model seems to have been trained on inputs of another scale. With {name}, the last "
            f"checkpoint's loss on {len(found['loss 0']):,} {rows} rows is {figures(better[name])}, not "
            f"{figures(float(found['loss 0'].mean()))}."
        )
        remedy = (
            "Pass what training did to one image or row as --transform FILE.py:FUNCTION, and profile again. "
            "Until then, the scores say little about the run."
        )
        return [history.finding("wrong_scaling", "problem", None, message, remedy)]

    def _is_far_better(self, found: Arrays, number: int) -> bool:
        for kind in ("loss", "error"):
            own, other = (found[f"{kind} {each}"].astype(float) for each in (0, number))
            gain, guessed = Mean.of(own - other), self.splits.baseline.scores[kind].mean()
            # Small inputs make any model nearly constant, which is better than a broken one.
            if other.mean() >= guessed or not is_clear(gain, (1 - _MOST_LEFT) * own.mean(), len(self._tasks)):
                return False
        if "ranking 0" not in found or self.splits.baseline.scores["error"].mean() >= EVEN_CLASSES:
            return True
        own, other = (1 - np.mean(found[f"ranking {each}"]) for each in (0, number))
        return bool(other < _MOST_MISRANKED * own)
