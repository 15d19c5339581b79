"""A classifier's or regressor's losses on labelled examples."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from ontogeny._clones.clones import Probe
from ontogeny._clones.gaussian import softened
from ontogeny._errors import InputError
from ontogeny._measure.reading import Reader
from ontogeny._measure.scores import REAL, SEEN
from ontogeny._models.batches import Feed
from ontogeny._models.forward import Predictor
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.progress import Advance
from ontogeny._stats.temperature import fitted_scale
from ontogeny._tasks.labelled import Classification, LabelledTask


@dataclass(frozen=True)
class Rows:
    feed: Feed
    targets: np.ndarray
    tapped: int = 0
    """For how many rows a later gauge wants the features, so that one pass serves both."""

    def __len__(self) -> int:
        return len(self.feed)


@dataclass(frozen=True)
class LabelGauge:
    sets: dict[str, Rows]
    task: LabelledTask
    reader: Reader
    chooses: Bool[np.ndarray, " rows"]
    """The real rows on which the temperature may be fitted."""
    probe: Probe | None
    key: str

    @property
    def rows(self) -> int:
        return sum(map(len, self.sets.values()))

    def measure(self, predictor: Predictor, advance: Advance) -> Arrays:
        found, task = {}, self.task
        for name, rows in self.sets.items():
            outputs = self.reader.read(predictor, rows.feed, advance, tapped=rows.tapped).outputs
            check_width(outputs, task, predictor)
            found[f"loss.{name}"] = task.losses(outputs, rows.targets)
            found[f"error.{name}"] = task.errors(outputs, rows.targets)
            if isinstance(task, Classification) and name == SEEN:
                others = np.where(
                    np.arange(task.classes) == rows.targets[:, None], -np.inf, task.logits(outputs)
                )
                found["rival"] = others.argmax(axis=1).astype(np.int32)
                found["rival_loss"] = task.losses(outputs, found["rival"]).astype(np.float32)
            if isinstance(task, Classification) and name == REAL:
                found |= self._of_real_rows(task, outputs, rows.targets)
        return found

    def _of_real_rows(self, task: Classification, outputs: np.ndarray, targets: np.ndarray) -> Arrays:
        logits = task.logits(outputs)
        scale = fitted_scale(logits[self.chooses], targets[self.chooses])
        found = {"scale": np.array(scale), "tempered": task.losses(outputs, targets, scale)}
        if self.probe is not None:
            laws = softened(min(scale, 1) * logits)
            found["probe"] = np.einsum("rgc,rc->rg", self.probe.weights[:, 0], np.log(laws))
        return found


def check_width(outputs: np.ndarray, task: LabelledTask, predictor: Predictor) -> None:
    if outputs.shape[1] != task.outputs:
        cause = f"it has {outputs.shape[1]:,} outputs, where the first checkpoint has {task.outputs:,}."
        raise InputError(cause, "Profile together only models of one task.", predictor.where)
