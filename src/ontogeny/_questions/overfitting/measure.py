"""Beside the scores, harm is judged by the loss at the best temperature, and labels by the logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.history import NO_TEST, NO_TRAIN, TEST, TRAIN, History
from ontogeny._questions.measurement import Measurement, Scores, temperature
from ontogeny._questions.overfitting.answer import tables
from ontogeny._questions.overfitting.audit import Listing, obstacle
from ontogeny._questions.plan import NotApplicableError, Plan
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._schema.options import Options
from ontogeny._stats.geometry import signal_to_noise
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs


@dataclass(frozen=True, eq=False)
class HalfLogits(Measurement):
    """In half precision, since those of all checkpoints are held at once."""

    forward: Pass

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        logits = outputs[0]["logits"]
        return {"logits": (logits - logits.max(axis=1, keepdims=True)).clip(min=-6e4).astype(np.float16)}


class OverfittingPlan(Plan):
    signal_to_noise: float | None = None

    def __init__(self, splits: Splits, options: Options, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if splits.train is None:
            raise NotApplicableError(*(NO_TRAIN if splits.has_test else NO_TEST))
        self.train = seen = splits.train
        self.listings: dict[str, dict[str, Listing]] = {}
        """Of each run that was audited, so that its answer and its files share the work."""
        binary = splits.task.picks_one_class and len(splits.used.classes) == 2
        if binary and seen.kind == "array":
            second = splits.task.targets(seen) == 1
            if 1 < second.sum() < len(seen) - 1:
                self.signal_to_noise = (
                    signal_to_noise(seen.x.reshape(len(seen), -1), second) * len(splits.all_train) / len(seen)
                )

    def files(self, history: History) -> dict[str, Any]:
        return tables(history, self)

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        task, found = self.splits.task, dict[str, Measurement]()
        if task.classifies and self.splits.has_test:
            found["temperature"] = temperature(self.splits)
        if task.picks_one_class:
            sets = {TRAIN: self.train} | ({TEST: self.splits.test} if self.splits.has_test else {})
            for name, examples in sets.items():
                found[f"{name}_rivals"] = Scores(Pass(task, examples), ("rival", "rival_loss"))
                if not obstacle(self.splits):
                    found[f"{name}_logits"] = HalfLogits(Pass(task, examples))
        return found


PLAN = OverfittingPlan
