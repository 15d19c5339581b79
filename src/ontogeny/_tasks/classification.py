"""Predict one class for each example."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy import special

from ontogeny._data.classes import Classes, read_names
from ontogeny._models.forward import Predictor
from ontogeny._models.pretrained import class_names_of
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.progress import Advance
from ontogeny._stats.temperature import fitted_scale
from ontogeny._tasks.base import Pass
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.labelled import LabelledTask, Outputs


@dataclass(frozen=True, kw_only=True)
class Classification(LabelledTask):
    name = "classification"
    gives_probabilities: bool = False

    @classmethod
    def claims(cls, architecture: str, config: Any) -> bool:
        single = "Token" not in architecture and config.problem_type != "multi_label_classification"
        return architecture.endswith("Classification") and single

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        preprocessing, outputs = inputs.first_outputs
        width, own = outputs.shape[1], class_names_of(inputs.first.model)
        names = read_names(inputs.sources.labels) or (own if len(own or ()) == max(width, 2) else None)
        return cls(
            outputs=width,
            preprocessing=preprocessing,
            classes=Classes.of_model(max(width, 2), names, inputs.sources.labelled[0]),
            gives_probabilities=bool(
                width > 1 and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
            ),
        )

    def logits(self, outputs: Outputs) -> Float[np.ndarray, "rows classes"]:
        """A lone output is the log-odds of class 1."""
        if self.gives_probabilities:
            return np.log(outputs.clip(min=1e-38))
        return np.pad(outputs, ((0, 0), (int(self.outputs == 1), 0)))

    def scores(self, outputs: Outputs, targets: np.ndarray) -> Arrays:
        """The `rival` is the likeliest class other than the label."""
        log_p, rows = special.log_softmax(self.logits(outputs), axis=1), np.arange(len(targets))
        rival = np.where(np.arange(log_p.shape[1]) == targets[:, None], -np.inf, log_p).argmax(axis=1)
        return {
            "loss": -log_p[rows, targets],
            "error": log_p.argmax(axis=1) != targets,
            "rival": rival.astype(np.int32),
            "rival_loss": -log_p[rows, rival].astype(np.float32),
        }

    def run(self, predictor: Predictor, forward: Pass, saved: Arrays, advance: Advance) -> Arrays:
        found = super().run(predictor, forward, saved, advance)
        found["logits"] = logits = self.logits(found["outputs"])
        if (rows := forward.calibration) is not None:
            targets = self.targets(forward.examples)
            scale = fitted_scale(logits[rows], targets[rows])
            tempered = -special.log_softmax(scale * logits, axis=1)[np.arange(len(targets)), targets]
            found |= {"scale": np.array(scale), "tempered": tempered}
        return found
