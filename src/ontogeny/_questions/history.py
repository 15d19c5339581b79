"""What the questions are asked of, and what they give back."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ontogeny._runtime.cache import Arrays
from ontogeny._schema.base import Answer, Series
from ontogeny._schema.profile import Event
from ontogeny._stats.course import Course
from ontogeny._stats.intervals import INDEPENDENT
from ontogeny._stats.metrics import Metric
from ontogeny._stats.structure import Structure

if TYPE_CHECKING:
    from ontogeny._models.run import Checkpoint
    from ontogeny._tasks.base import Splits

TEST, TRAIN, CHECK = "real", "seen", "check"
NO_TEST = ("There are no held-out rows.", "Give data that the model was not trained on as --test.")
NO_TRAIN = ("The training data is not known.", "Give it as --train.")
_LUCKY_GAIN, _LUCKY_RANKING = 0.1, 0.75
"""The part of the baseline's loss, and the AUC, that random weights can reach on a few inputs."""


@dataclass(frozen=True)
class History:
    """The measurements of a run's usable checkpoints."""

    name: str
    steps: list[int | None]
    measured: list[dict[str, Arrays]]
    usable: list[bool]
    """For every checkpoint of the run."""
    checkpoints: "Sequence[Checkpoint]" = ()
    kept: int = -1
    """The place of the checkpoint to keep, once the questions that judge are answered."""
    events: Sequence[Event] = ()
    """On all of the run's curves, from then on too."""

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, names: tuple[str, str]) -> list[np.ndarray]:
        """One array of a measurement at each checkpoint, as in `history["real", "loss"]`. Empty if absent."""
        measurement, array = names
        return [each[measurement][array] for each in self.measured if array in each.get(measurement, ())]

    def course(self, measurement: str, metric: Metric, structure: Structure) -> Course:
        return Course([metric.badness(each[measurement]) for each in self.measured], structure)

    def spread(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """One value for every checkpoint of the run, from one for each usable one."""
        remaining = (
            None if isinstance(value, float) and not math.isfinite(value) else value for value in values
        )
        return tuple(next(remaining, None) if usable else None for usable in self.usable)

    def means(self, values: Sequence[np.ndarray], structure: Structure = INDEPENDENT) -> Series:
        return self.spread(structure.mean(np.atleast_1d(each)) for each in values) if values else ()


def starts_untrained(history: History, splits: "Splits") -> bool:
    """Whether the checkpoint of step 0 is no better than random weights can be. A pre-trained one is."""
    if history.steps[0] != 0 or not splits.task.has_baseline:
        return False
    scores, mean = history.measured[0][TEST], splits.structure.mean
    if "ranking" in scores and mean(scores["ranking"]) > _LUCKY_RANKING:
        return False
    luck = 0 if splits.used.vocabulary else _LUCKY_GAIN
    guessed = mean(splits.baseline.scores["loss"])
    return mean(scores["loss"]) >= guessed - luck * splits.task.magnitude(guessed)


def trained_course(history: History, splits: "Splits", metric: Metric) -> Course:
    """The held-out course, in which an untrained start is neither the best nor among the ties."""
    course = history.course(TEST, metric, splits.structure)
    return replace(course, first=int(len(history) > 1 and starts_untrained(history, splits)))


@dataclass(frozen=True)
class Quantity:
    """One run's measure of something, in a form that can be paired with another run's."""

    values: np.ndarray
    structure: Structure | None
    """Of the rows. None if the values are an estimate and then its resamples, drawn alike for all runs."""
    logarithm: bool = False

    @property
    def value(self) -> float:
        return float(self.values[0]) if self.structure is None else self.structure.mean(self.values)


@dataclass(frozen=True)
class Answered:
    answer: Answer
    quantities: dict[str, Quantity] = field(default_factory=dict)
    """What --against compares."""
    details: Any = None
    """What the checks that read this answer need beside it."""
