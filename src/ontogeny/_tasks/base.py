"""What every task provides: its examples, and the scores of a model on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Int

from ontogeny._data.examples import Examples
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.inputs.batches import Batch
from ontogeny._models.runs.training_files import Training
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance
from ontogeny._schema.base import Example
from ontogeny._schema.profile import DataUsed
from ontogeny._stats.metrics import ERROR, LOSS, MAE, R2, RMSE, Metric
from ontogeny._stats.structure import Structure
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.setup import Setup


class Reads(Protocol):
    def run(self, predictor: Predictor, forward: "Pass", saved: Arrays, advance: Advance) -> Arrays: ...


@dataclass(frozen=True, eq=False)
class Pass:
    """A forward pass, and what is wanted of it beyond each row's `loss` and `error`."""

    task: Reads
    examples: Examples
    calibration: Bool[np.ndarray, " rows"] | None = None
    """The rows on which to fit the logits' `scale`. The losses at that scale are `tempered`."""
    tokens: Int[np.ndarray, "first_rows asked slots"] | None = None
    """Other tokens than the targets. Their log-probabilities are `probed`."""
    features: int | None = None
    """For how many rows to keep the `features`, which are the output of `layer` if one is named."""
    layer: str | None = None
    reusable: bool = field(default=False, compare=False)
    """Whether a question that was not asked would want more of it, so that it is worth saving."""

    @cached_property
    def source(self) -> str:
        """Equal for passes that can be made as one."""
        return key_of(self.task, self.examples)

    def joined(self, other: "Pass") -> "Pass":
        wanted = {
            name: value
            for name in ("calibration", "tokens", "layer")
            if (value := getattr(other, name)) is not None
        }
        features = max(self.features or 0, other.features or 0)
        return replace(self, **wanted, features=features, reusable=self.reusable or other.reusable)


class Guess(NamedTuple):
    """A predictor that ignores its input, with its scores for each row."""

    name: str
    scores: Arrays


@dataclass(frozen=True, kw_only=True, eq=False)
class Splits:
    """A task with its examples. Each set is in random order, so that its start is a fair sample."""

    task: "Task"
    test: Examples
    """The held-out rows or, without any, a part of the source that no clone is fitted to."""
    structure: Structure
    chooses: Bool[np.ndarray, " rows"]
    """Checkpoints and temperatures are chosen on these real rows, and judged on the others."""
    train: Examples | None
    """The training rows that are scored."""
    baseline: Guess
    metric: Metric
    used: DataUsed
    resolved: dict[str, Any]
    """The values that the defaults came to."""
    hashes: dict[str, str]
    settings: dict[str, Any] = field(default_factory=dict)
    """The parts of the set-up that applied to this data, as the report lists them."""

    @property
    def has_test(self) -> bool:
        return self.used.real_rows_from == "test"

    def size(self, metric: Metric, level: float) -> float:
        """The least change that matters: 2 points, 0.05 nats, or a twentieth of a regression's error.

        The user's function has no known scale, so there it is a twentieth of the gain over the baseline.
        """
        if metric.is_share or metric is ERROR or metric is R2:
            return 0.02
        if metric.is_gain:
            return 0.05 * abs(self.structure.mean(metric.badness(self.baseline.scores)) - level)
        if self.task.unit == "nats":
            return 0.05
        return max(0.05 * level, 0.005 * self.task.units(self.test)[metric in (RMSE, MAE)])


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Its fields are part of every cache key, apart from `added_scores`."""

    name: ClassVar[str]
    unit: ClassVar[str] = "nats"
    classifies: ClassVar[bool] = True
    """Whether it predicts by logits, so that it has a temperature and its errors are rates."""

    picks_one_class: ClassVar[bool] = False
    """For each row. Its passes then also give each row's `rival` class and `rival_loss`."""

    draws_targets: ClassVar[bool] = False
    """Whether its targets are chosen at random, so that no two evaluations score the same ones."""

    kept_scores: ClassVar[tuple[str, ...]] = ("loss", "error")
    """The arrays of a pass that the usual metrics need."""

    offered_scores: ClassVar[tuple[str, ...]] = ()
    """Those that it can add for a metric that reads them."""

    added_scores: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def claims(cls, architecture: str, config: Any) -> bool:
        """Whether a model of transformers is built for this task."""
        return False

    @classmethod
    def suits(cls, inputs: Inputs, claimant: "type[Task] | None") -> bool:
        """Whether the data shows this task, beyond what the task that claims the model could tell."""
        return False

    @classmethod
    @abstractmethod
    def auto_class(cls, config: Any) -> str:
        """The class of transformers that loads such a model."""

    @classmethod
    @abstractmethod
    def prepare(cls, inputs: Inputs) -> Splits:
        """Read the data as this model takes it."""

    @classmethod
    def stated(cls, training: Training, inputs: Inputs) -> tuple[Setup, bool]:
        """The set-up as far as the trainer's settings state it, and whether they state all of it."""
        return Setup(length=training.arguments.row_length if training.arguments else None), False

    @classmethod
    def setups(cls, inputs: Inputs) -> Iterable[Setup]:
        """The plausible ways in which training prepared this data, the most usual first."""
        return [inputs.setup]

    def check_run(self, inputs: Inputs) -> None:  # noqa: B027
        """Refuse a further run that would have read the data in another way."""

    @abstractmethod
    def check(self, predictor: Predictor, examples: Examples) -> bool:
        """Refuse a checkpoint whose scores would mean something other than the report says.

        Returns whether a row's output depends on its batch, which may be how the model was meant.
        """

    @abstractmethod
    def first_batch(self, examples: Examples) -> Batch: ...

    @abstractmethod
    def run(self, predictor: Predictor, forward: Pass, saved: Arrays, advance: Advance) -> Arrays:
        """Make the pass. `saved` holds what an earlier call left of it, and gets what a later could use."""

    @abstractmethod
    def show(self, examples: Examples, index: int, *, with_picture: bool = False) -> Example: ...

    @abstractmethod
    def baseline(self, train: Examples, examples: Examples) -> Guess: ...

    def metric(self, train: Examples) -> Metric:
        """What "better" means for such data."""
        return LOSS

    def why(self, metric: Metric, train: Examples) -> str | None:
        """A sentence on that metric, unless it is the plain choice."""
        return None

    def labels(self, examples: Examples) -> np.ndarray | None:
        """One value a row, by which a file may be sorted."""
        return None

    def units(self, examples: Examples) -> tuple[float, float]:
        """The size of a loss, and of an error, that is large."""
        return 1.0, 1.0
