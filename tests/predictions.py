"""Simulated predictions of two models, and how often each metric's intervals cover the truth."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import special

from ontogeny._stats.metrics import METRICS
from ontogeny._stats.structure import Structure

OF_CLASSES = ("accuracy", "balanced_accuracy", "f1", "macro_f1", "auc", "average_precision", "log_loss")
OF_VALUES = ("mae", "mse", "rmse", "r2")


@dataclass(frozen=True)
class Setting:
    rows: int
    shares: tuple[float, ...] = ()
    """Of the classes. None for measurements."""
    groups: int | None = None
    """A group shares its difficulty, its offset, and half of its labels."""
    heavy: bool = False
    """Whether errors follow Student's law with 5 degrees of freedom."""

    @property
    def metrics(self):
        names = (*(OF_CLASSES if self.shares else OF_VALUES), "loss")
        return [METRICS[name] for name in names if name != "f1" or len(self.shares) == 2]

    def draw(self, rng, times=1):
        """Each model's scores, and the structure. The second model is the first with a little more noise."""
        rows = self.rows * times
        units = np.arange(rows) if self.groups is None else np.arange(rows) * self.groups // self.rows
        structure = Structure(None if self.groups is None else units)
        return (self._classes if self.shares else self._values)(rng, units, units[-1] + 1), structure

    def _classes(self, rng, units, count):
        rows, width = len(units), len(self.shares)
        own, shared = (rng.choice(width, size, p=self.shares) for size in (rows, count))
        targets = np.where(rng.random(rows) < 0.5, own, shared[units])
        clarity = 1.5 + 0.5 * rng.normal(size=count)[units]
        seen = rng.normal(size=(rows, width)) + clarity[:, None] * np.eye(width)[targets]
        models = []
        for noisy in (seen, seen + 0.5 * rng.normal(size=seen.shape)):
            chances = special.softmax(1.2 * noisy + np.log(self.shares), axis=1)
            predicted = chances.argmax(axis=1)
            scores = {"target": targets, "predicted": predicted, "error": predicted != targets}
            scores["loss"] = -np.log(chances[np.arange(rows), targets])
            ranked = {"positive": targets == 1, "margin": chances[:, 1]}
            models.append(scores | (ranked if width == 2 else {"probabilities": chances}))
        return models

    def _values(self, rng, units, count):
        rows = len(units)
        noise = rng.standard_t(5, rows) if self.heavy else rng.normal(size=rows)
        missed = 0.5 * noise + 0.3 * rng.normal(size=count)[units]
        truth = rng.normal(size=rows) + 0.5 * rng.normal(size=count)[units] - missed
        return [
            {"truth": truth, "residual": each, "loss": each**2, "error": np.abs(each)}
            for each in (missed, missed + 0.2 * rng.normal(size=rows))
        ]


def coverage(setting, runs, rng, population=1_000_000):
    """By metric, the shares of runs in which its interval covers, doubts itself, and does either.

    The same three follow for the paired difference. A run that lacks a class is drawn again.
    """
    everyone, _ = setting.draw(rng, population // max(1, len(setting.shares) // 4) // setting.rows)
    truths = {metric: [metric.value(each) for each in everyone] for metric in setting.metrics}
    found = defaultdict(list)
    for _ in range(runs):
        (first, second), structure = setting.draw(rng)
        while setting.shares and len(np.unique(first["target"])) < len(setting.shares):
            (first, second), structure = setting.draw(rng)
        for metric, (own, other) in truths.items():
            means = metric.mean(first, structure), metric.difference(first, second, structure)
            found[metric.name].append(
                [_judged(*each) for each in zip(means, (own, own - other), strict=True)]
            )
    return {name: np.mean(each, axis=0).ravel() for name, each in found.items()}


def _judged(mean, truth):
    low, high = mean.interval()
    return low <= truth <= high, bool(mean.doubts), low <= truth <= high or bool(mean.doubts)


SETTINGS = {
    "Even, 500": Setting(500, (0.5, 0.5)),
    "Even, 50": Setting(50, (0.5, 0.5)),
    "3% positive, 500": Setting(500, (0.97, 0.03)),
    "10% positive, 60": Setting(60, (0.9, 0.1)),
    "20% positive, 30 groups": Setting(600, (0.8, 0.2), 30),
    "20% positive, 12 groups": Setting(240, (0.8, 0.2), 12),
    "Four classes, one of 3%, 400": Setting(400, (0.5, 0.3, 0.17, 0.03)),
    "Four classes, 30 groups": Setting(600, (0.4, 0.3, 0.2, 0.1), 30),
    "Twenty classes, 400": Setting(400, (0.05,) * 20),
    "Normal, 500": Setting(500),
    "Normal, 40": Setting(40),
    "Heavy tails, 200": Setting(200, heavy=True),
    "Normal, 30 groups": Setting(600, groups=30),
    "Normal, 12 groups": Setting(240, groups=12),
}
