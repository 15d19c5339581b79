"""The parts of a profile's result that do not depend on its questions."""

from typing import TYPE_CHECKING, Any, Literal

from ontogeny._schema.base import Finding, Result
from ontogeny._schema.clones import GeneratorKind

CheckpointStatus = Literal["ok", "duplicate", "non_finite", "unreadable"]
RealRows = Literal["test", "train", "reference"]


class CheckpointResult(Finding):
    step: int | None
    """None for a lone checkpoint that does not state its step."""
    path: str
    status: CheckpointStatus
    test_loss: float | None = None
    train_loss: float | None = None
    test_error: float | None = None
    train_error: float | None = None


class Keep(Finding):
    step: int | None
    path: str
    reason: str
    decided_by: Literal["features", "overfitting"] | None
    """None when nothing could be compared, so that it is merely the last checkpoint."""


class DataUsed(Finding):
    """How much of the data the numbers rest on."""

    length: int | None = None
    vocabulary: int | None = None
    fit_rows: int = 0
    real_rows: int
    real_rows_from: RealRows
    fit_sampled: bool = False
    real_sampled: bool
    samples: tuple[str, ...] = ()
    seen_rows: int = 0
    """The training rows that were scored."""
    training_rows: int | None = None
    classes: tuple[str, ...] = ()
    preprocessing: str | None = None
    """What was done to the inputs on their way to a classifier or regressor."""

    @property
    def has_logits(self) -> bool:
        return bool(self.classes or self.vocabulary)


class RunResult(Finding):
    """It also has each question's answer, under the question's name."""

    name: str
    checkpoints: tuple[CheckpointResult, ...]
    keep: Keep | None = None

    if TYPE_CHECKING:

        def __getattr__(self, question: str) -> Any: ...


class Profile(Result):
    generator: GeneratorKind | Literal["gaussian"]
    runs: tuple[RunResult, ...]
    data: DataUsed
    against: tuple[RunResult, ...] = ()
