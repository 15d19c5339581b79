"""Predict one class for each example."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy import special

from ontogeny._data.classes import Classes, read_names
from ontogeny._data.examples import Examples
from ontogeny._models.forward import Predictor
from ontogeny._models.pretrained import class_names_of
from ontogeny._models.trials import gives_probabilities
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.notes import assume
from ontogeny._runtime.progress import Advance
from ontogeny._stats.metrics import ACCURACY, AVERAGE_PRECISION, MACRO_F1, Metric, ranking
from ontogeny._stats.temperature import fitted_scale
from ontogeny._tasks.base import Guess, Pass
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.labelled import LabelledTask, Outputs

_RARE = 0.2
RARE_AMONG_SEVERAL = 1 / 3
"""Of an even share."""
MOST_RANKED_CLASSES = 20


@dataclass(frozen=True, kw_only=True)
class Classification(LabelledTask):
    name = "classification"
    picks_one_class = True
    kept_scores = ("loss", "error", "target", "predicted", "positive", "margin", "ranking")
    gives_probabilities: bool = False
    rare_class: int = 1
    """Of two."""

    @classmethod
    def claims(cls, architecture: str, config: Any) -> bool:
        single = "Token" not in architecture and config.problem_type != "multi_label_classification"
        return architecture.endswith("Classification") and single

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        preprocessing, outputs = inputs.first_outputs
        width, own = outputs.shape[1], class_names_of(inputs.first.model)
        names = read_names(inputs.sources.labels) or (own if len(own or ()) == max(width, 2) else None)
        classes = Classes.of_model(max(width, 2), names, train := inputs.sources.labelled[0])
        return cls(
            outputs=width,
            preprocessing=preprocessing,
            classes=classes,
            gives_probabilities=gives_probabilities(inputs.first, preprocessing, train.x[:4], outputs),
            rare_class=int(classes.encode(train).mean() <= 0.5),
        )

    def logits(self, outputs: Outputs) -> Float[np.ndarray, "rows classes"]:
        """A lone output stands for class 1."""
        if self.gives_probabilities:
            return np.log(
                (np.hstack([1 - outputs, outputs]) if self.outputs == 1 else outputs).clip(min=1e-38)
            )
        return np.pad(outputs, ((0, 0), (int(self.outputs == 1), 0)))

    def scores(self, outputs: Outputs, targets: np.ndarray) -> Arrays:
        """The `rival` is the likeliest class other than the label. The mean `ranking` is the AUC."""
        log_p, rows = special.log_softmax(self.logits(outputs), axis=1), np.arange(len(targets))
        rival = np.where(np.arange(log_p.shape[1]) == targets[:, None], -np.inf, log_p).argmax(axis=1)
        margins = log_p - log_p[:, ::-1] if log_p.shape[1] == 2 else log_p
        return self._scores(
            -log_p[rows, targets], log_p.argmax(axis=1), targets, margins[:, self.rare_class]
        ) | {
            "rival": rival.astype(np.int32),
            "rival_loss": -log_p[rows, rival].astype(np.float32),
            "ranking": ranking(targets, margins, MOST_RANKED_CLASSES),
        }

    def baseline(self, train: Examples, examples: Examples) -> Guess:
        counts, targets = (
            np.bincount(self.targets(train), minlength=max(self.outputs, 2)) + 0.5,
            self.targets(examples),
        )
        commonest, margin = np.full(len(targets), counts.argmax()), np.zeros(len(targets))
        return Guess(
            "class frequencies",
            self._scores(-np.log(counts / counts.sum())[targets], commonest, targets, margin),
        )

    def metric(self, train: Examples) -> Metric:
        counts = np.bincount(self.targets(train))
        rarest, present = counts[counts > 0].min() / len(train), (counts > 0).sum()
        if rarest >= (_RARE if self.outputs <= 2 else RARE_AMONG_SEVERAL / present):
            return ACCURACY
        metric = AVERAGE_PRECISION if self.outputs <= 2 else MACRO_F1
        assumed = (
            f"Checkpoints are judged by {metric.title}, since the rarest class has only {rarest:.1%} of the "
            "rows."
        )
        assume("the metric", assumed, "Accuracy and loss are in the table of checkpoints.")
        return metric

    def _scores(
        self, losses: np.ndarray, predicted: np.ndarray, targets: np.ndarray, margin: np.ndarray
    ) -> Arrays:
        found = {
            "loss": losses,
            "error": predicted != targets,
            "target": targets.astype(np.int32),
            "predicted": predicted.astype(np.int32),
        }
        return found | (
            {"positive": targets == self.rare_class, "margin": margin} if self.outputs <= 2 else {}
        )

    def run(self, predictor: Predictor, forward: Pass, saved: Arrays, advance: Advance) -> Arrays:
        found = super().run(predictor, forward, saved, advance)
        found["logits"] = logits = self.logits(found["outputs"])
        if (rows := forward.calibration) is not None:
            targets = self.targets(forward.examples)
            scale = fitted_scale(logits[rows], targets[rows])
            tempered = -special.log_softmax(scale * logits, axis=1)[np.arange(len(targets)), targets]
            found |= {"scale": np.array(scale), "tempered": tempered}
        return found
