"""Some rows' scores through a run, and the ways to narrow them to a curve's own targets."""

from dataclasses import dataclass, replace

import numpy as np

from ontogeny._runtime.cache import Arrays
from ontogeny._stats.course import Course
from ontogeny._stats.metrics import Metric
from ontogeny._stats.structure import Structure, linearised

RECALL = Metric("recall", "recall", lambda rows: rows["recall"])
PREFERENCE = Metric("preference", "share of pairs", lambda rows: rows["right"])


@dataclass(frozen=True)
class Scored:
    """Some rows' scores at each checkpoint."""

    checkpoints: list[Arrays]
    structure: Structure

    def course(self, metric: Metric) -> Course:
        return Course([metric.badness(each) for each in self.checkpoints], self.structure)


def recalled(label: int, scored: Scored) -> Scored | None:
    """The rows that have the class, each weighed by how often."""
    counts = class_counts(scored.checkpoints[0], label)[0]
    if not (rows := counts > 0).any():
        return None
    checkpoints = [
        {"loss": each["loss"][rows], "recall": class_counts(each, label)[1][rows] / counts[rows]}
        for each in scored.checkpoints
    ]
    return Scored(
        checkpoints, replace(scored.structure[rows], weights=counts[rows] if counts.max() > 1 else None)
    )


def class_counts(scores: Arrays, label: int) -> list[np.ndarray]:
    """For each row: its targets of the class, those that were predicted, and all its predictions of it."""
    if "class_counts" in scores:
        return [
            scores[name][:, label].astype(float) for name in ("class_counts", "class_hits", "class_called")
        ]
    has, called = scores["target"] == label, scores["predicted"] == label
    return [each.astype(float) for each in (has, has & called, called)]


def f1_shortfall(scores: Arrays, label: int) -> np.ndarray:
    """For each row, a value whose mean is one minus the class's F1."""
    has, hits, called = class_counts(scores, label)
    return 1 - linearised(2 * hits, has + called) if has.any() else np.ones(len(has))


def of_kind(kind: int, scored: Scored) -> Scored | None:
    """The rows that have targets of that kind, each weighed by how many."""
    counts = scored.checkpoints[0]["counts"][:, kind]
    if (rows := counts > 0).sum() < 2:
        return None
    checkpoints = [{"loss": each["sums"][rows, kind] / counts[rows]} for each in scored.checkpoints]
    return Scored(checkpoints, replace(scored.structure[rows], weights=counts[rows]))


def preferred(scored: Scored) -> Scored:
    """Rows come in twos, of which the first should be the likelier. A tie counts half."""
    totals = [(each["loss"] * scored.structure.weights).reshape(-1, 2) for each in scored.checkpoints]
    checkpoints = [
        {"right": (1 + np.sign(each[:, 1] - each[:, 0])) / 2, "loss": each[:, 0]} for each in totals
    ]
    return Scored(checkpoints, replace(scored.structure[::2], weights=None))
