"""What a checkpoint's features hold, and what its head uses."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

from ontogeny._errors import InputError
from ontogeny._measure.labelled import Rows
from ontogeny._measure.reading import Reader, first_weights
from ontogeny._models.forward import Predictor
from ontogeny._runtime.cache import Arrays, pack_text
from ontogeny._runtime.progress import Advance
from ontogeny._stats.geometry import direction_clusters, effective_rank, neural_collapse
from ontogeny._stats.heads.fit import Head, fit_head
from ontogeny._stats.heads.losses import loss_for
from ontogeny._stats.heads.problem import Basis
from ontogeny._tasks.labelled import Classification, LabelledTask

FIT, SELECT, REPORT = range(3)


@dataclass(frozen=True)
class Target:
    """The rows to probe on: the first of `rows`, as many as there are `parts`."""

    rows: Rows
    task: LabelledTask
    """Of the probe."""
    targets: np.ndarray
    parts: Int[np.ndarray, " probed"]
    """FIT, SELECT or REPORT for each."""
    units: Int[np.ndarray, " probed"] | None
    balanced: Bool[np.ndarray, " probed"] | None
    """Fitted rows with as many of each label and group."""


@dataclass(frozen=True)
class FeatureGauge:
    target: Target
    reader: Reader
    own_task: LabelledTask | None
    """The model's, where the target's labels are its own too."""
    collapse: tuple[Classification, Rows] | None
    blocks: tuple[LabelledTask, Rows, dict[str, Rows]] | None
    """The real rows, and their first ones with each named block shuffled."""
    key: str

    @property
    def rows(self) -> int:
        """A probe takes about as long as reading its rows."""
        return 2 * len(self.target.rows) + sum(map(len, self.blocks[2].values() if self.blocks else ()))

    def measure(self, predictor: Predictor, advance: Advance) -> Arrays:
        target, count = self.target, len(self.target.parts)
        reading = self.reader.read(predictor, target.rows.feed, advance, tapped=count)
        if reading.features is None:
            raise InputError("no features were found in it.", "Name a module with --layer.", predictor.where)
        features, fitted = reading.features[:count], target.parts == FIT
        spreads = features[fitted].std(axis=0)
        standardised = features / np.where(spreads > 1e-6 * spreads.max(), spreads, np.inf)
        head, other = self._fit(features, fitted), self._fit(standardised, fitted)
        found = {
            "layer": pack_text(reading.layer),
            "merit.probe": target.task.merits(head.scores(features), target.targets),
            "merit.standardised": target.task.merits(other.scores(standardised), target.targets),
            "probe_loss": np.array(
                target.task.losses(head.scores(features), target.targets)[target.parts == SELECT].mean()
            ),
            "head.weight": head.matrix.T.astype(np.float32),
            "head.bias": head.intercept,
            "certified": np.array(head.certified and other.certified),
            "rank": np.array(effective_rank(np.sqrt(Basis.of(features[fitted]).variances))),
        }
        if (neurons := first_weights(predictor.model)) is not None:
            found["clusters"] = np.array(direction_clusters(neurons))
        if self.own_task is not None:
            found["merit.unchanged"] = self.own_task.merits(
                reading.outputs[:count], target.rows.targets[:count]
            )
        if target.balanced is not None:
            found["merit.balanced"] = target.task.merits(
                self._fit(features, target.balanced).scores(features), target.targets
            )
        advance(len(target.rows))
        return found | self._collapse(predictor) | self._blocks(predictor, advance)

    def _fit(self, features: np.ndarray, rows: np.ndarray) -> Head:
        task, units = self.target.task, self.target.units
        loss = loss_for(self.target.targets[rows], task.classes if isinstance(task, Classification) else None)
        return fit_head(
            features[rows],
            loss,
            units=None if units is None else np.unique(units[rows], return_inverse=True)[1],
        )

    def _collapse(self, predictor: Predictor) -> Arrays:
        if self.collapse is None:
            return {}
        task, seen = self.collapse
        reading = self.reader.read(predictor, seen.feed, tapped=seen.tapped)
        assert reading.features is not None
        count = len(reading.features)
        head = (
            None if reading.head is None else np.pad(reading.head, ((task.classes - task.outputs, 0), (0, 0)))
        )
        predicted = task.logits(reading.outputs[:count]).argmax(axis=1)
        return {"collapse": neural_collapse(reading.features, seen.targets[:count], head, predicted)}

    def _blocks(self, predictor: Predictor, advance: Advance) -> Arrays:
        if self.blocks is None:
            return {}
        task, real, shuffled = self.blocks
        whole, found = self.reader.read(predictor, real.feed).outputs, {}
        for index, rows in enumerate(shuffled.values()):
            outputs = self.reader.read(predictor, rows.feed, advance).outputs
            found[f"drop.{index}"] = task.merits(whole[: len(rows)], rows.targets) - task.merits(
                outputs, rows.targets
            )
        return found
