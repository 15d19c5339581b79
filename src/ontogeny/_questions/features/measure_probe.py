"""What a checkpoint's features hold, and what its head uses."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.reading import Reader, first_weights
from ontogeny._models.inputs.batches import Preprocessing
from ontogeny._questions.features.schema import FIT, SELECT
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.progress import Advance
from ontogeny._stats.geometry import direction_clusters, effective_rank, neural_collapse
from ontogeny._stats.heads.fit import Head, fit_head
from ontogeny._stats.heads.losses import loss_for
from ontogeny._stats.heads.problem import Basis
from ontogeny._stats.structure import ranks
from ontogeny._tasks.base import Pass
from ontogeny._tasks.labelled.classification import Classification
from ontogeny._tasks.labelled.regression import Regression


@dataclass(frozen=True)
class Encoder:
    """Reads the features of examples whose labels are not the model's own."""

    preprocessing: Preprocessing
    with_outputs: bool

    def run(self, predictor: Predictor, forward: Pass, saved: Arrays, advance: Advance) -> Arrays:
        reader, x = Reader(forward.layer, self.with_outputs), forward.examples.x
        return reader.read(predictor, self.preprocessing, x, advance, tapped=len(x))


def merits(scores: Arrays, targets: np.ndarray, *, of_classes: bool) -> Float[np.ndarray, " rows"]:
    """Their mean is the accuracy, or R²."""
    if of_classes:
        return 1.0 - scores["error"][: len(targets)]
    return 1.0 - scores["loss"][: len(targets)] / (targets.var(axis=0).mean() or 1)


@dataclass(frozen=True, eq=False)
class LinearProbe(Measurement):
    """On the pass's first rows, as many as there are `parts`."""

    forward: Pass
    classes: int | None
    targets: np.ndarray
    parts: Int[np.ndarray, " probed"]
    """FIT, SELECT or REPORT for each."""
    units: Int[np.ndarray, " probed"] | None
    balanced: Bool[np.ndarray, " probed"] | None
    """Fitted rows with as many of each label and group."""

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        (read,), fitted = outputs, self.parts == FIT
        if "features" not in read:
            raise InputError("no features were found in it.", "Name a module with --layer.", predictor.where)
        features = read["features"][: len(self.parts)]
        spreads = features[fitted].std(axis=0)
        standardised = features / np.where(spreads > 1e-6 * spreads.max(), spreads, np.inf)
        (head, scores), (other, other_scores) = self._fit(features, fitted), self._fit(standardised, fitted)
        by_name = {"probe": scores, "standardised": other_scores}
        if "loss" in read:
            by_name["unchanged"] = read
        if self.balanced is not None:
            by_name["balanced"] = self._fit(features, self.balanced)[1]
        found = {
            name: merits(each, self.targets, of_classes=bool(self.classes)) for name, each in by_name.items()
        }
        if (neurons := first_weights(predictor.model)) is not None:
            found["clusters"] = np.array(direction_clusters(neurons))
        return found | {
            "layer": read["layer"],
            "loss": np.array(scores["loss"][self.parts == SELECT].mean()),
            "weight": head.matrix.T.astype(np.float32),
            "bias": head.intercept,
            "certified": np.array(head.certified and other.certified),
            "rank": np.array(effective_rank(np.sqrt(Basis.of(features[fitted]).variances))),
        }

    def _fit(self, features: np.ndarray, rows: np.ndarray) -> tuple[Head, Arrays]:
        units = None if self.units is None else ranks(self.units[rows])
        head = fit_head(features[rows], loss_for(self.targets[rows], self.classes), units=units)
        outputs = head.scores(features)
        kind = Classification if self.classes else Regression
        task = kind(outputs=outputs.shape[1], preprocessing=Preprocessing(np.asarray))
        return head, task.scores(outputs, self.targets)


@dataclass(frozen=True, eq=False)
class NeuralCollapse(Measurement):
    forward: Pass
    targets: np.ndarray

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        (read,), count = outputs, len(self.targets)
        logits, head = read["logits"][:count], read.get("head")
        head = None if head is None else np.pad(head, ((logits.shape[1] - len(head), 0), (0, 0)))
        measures = neural_collapse(read["features"][:count], self.targets, head, logits.argmax(axis=1))
        return {"measures": measures}


@dataclass(frozen=True, eq=False)
class Shuffle(Measurement):
    """How far each of the first rows' merits falls when a block of it comes from another row."""

    whole: Pass
    shuffled: Pass
    targets: np.ndarray
    of_classes: bool

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        before, after = (merits(each, self.targets, of_classes=self.of_classes) for each in outputs)
        return {"drop": before - after}
