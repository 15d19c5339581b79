"""The top of report.json."""

from typing import Literal

from ontogeny._schema.base import Finding, Interval, Result
from ontogeny._schema.clones import GeneratorKind
from ontogeny._schema.features import FeaturesAnswer
from ontogeny._schema.order import OrderAcrossSeeds, OrderAnswer
from ontogeny._schema.overfitting import OverfittingAnswer
from ontogeny._schema.trust import TrustAnswer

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


class RunResult(Finding):
    name: str
    checkpoints: tuple[CheckpointResult, ...]
    order: OrderAnswer
    overfitting: OverfittingAnswer = OverfittingAnswer(status="skipped")
    features: FeaturesAnswer = FeaturesAnswer(status="skipped")
    trust: TrustAnswer = TrustAnswer(status="skipped")
    keep: Keep | None = None


class Difference(Finding):
    """This experiment minus the other, on the same rows. For a step it is their ratio."""

    quantity: str
    own: float
    other: float
    mean: float
    interval: Interval
    clear: bool
    """Whether the interval excludes no difference."""


class Comparison(Finding):
    differences: tuple[Difference, ...]
    covers_seeds: bool
    """Whether both sides have several runs, so that the intervals include the spread between seeds."""


class Summary(Finding):
    """The runs taken together, as seeds of one experiment."""

    runs: int
    order: tuple[OrderAcrossSeeds, ...]
    disagreements: tuple[str, ...]
    against: Comparison | None = None


class DataUsed(Finding):
    """How much of the data the numbers rest on."""

    length: int | None
    vocabulary: int | None
    fit_rows: int
    real_rows: int
    real_rows_from: RealRows
    fit_sampled: bool
    real_sampled: bool
    samples: tuple[str, ...]
    seen_rows: int = 0
    """The training rows that were scored."""
    training_rows: int | None = None
    classes: tuple[str, ...] = ()
    preprocessing: str | None = None
    """What was done to the inputs on their way to a classifier or regressor."""


class ProfileResult(Result):
    generator: GeneratorKind | Literal["gaussian"]
    runs: tuple[RunResult, ...]
    summary: Summary
    data: DataUsed
    against: tuple[RunResult, ...] = ()
