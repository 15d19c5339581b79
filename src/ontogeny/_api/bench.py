"""What a profile's runs are measured with, whatever their task."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from ontogeny._api.scored_run import ScoredCheckpoint, ScoredRun
from ontogeny._clones.clones import Clones
from ontogeny._errors import InputError
from ontogeny._measure.scoring import Gauge
from ontogeny._models.forward import Predictor
from ontogeny._models.run import Run
from ontogeny._questions import evidence
from ontogeny._questions.features import ProbedRows
from ontogeny._questions.trust import Overlap
from ontogeny._runtime.cache import Cache
from ontogeny._schema.base import Notice
from ontogeny._schema.held_out import Bound
from ontogeny._schema.order import OrderAnswer
from ontogeny._schema.result import DataUsed, RealRows


@dataclass(frozen=True)
class Inputs:
    train: Any
    reference: Any
    test: Any
    transfer: Any
    tokenizer: Any
    labels: Any
    transform: Callable[[Any], Any] | None
    cache: Cache

    def __post_init__(self) -> None:
        if (self.train is None) == (self.reference is None):
            raise InputError(
                "Exactly one of --train and --reference is needed.",
                "Give the training data as --train or, if it is not at hand, similar data as --reference.",
            )

    @property
    def source(self) -> tuple[Any, str]:
        """The data that clones are fitted to, and its option."""
        return (self.reference, "--reference") if self.train is None else (self.train, "--train")

    def real_rows_from(self, has_test: bool) -> RealRows:
        return "test" if has_test else "train" if self.train is not None else "reference"


@dataclass(frozen=True)
class Skipped:
    reason: str
    remedy: str | None = None


NOT_ASKED = Skipped("It is not among the questions in --only.")


@dataclass(frozen=True)
class Bench:
    task: str
    data: DataUsed
    gauges: list[Gauge]
    real: evidence.RealRows
    instrument: Clones | Skipped
    probed: ProbedRows | Skipped
    seen: evidence.SeenRows | None
    overlap: Overlap | None
    notices: list[Notice]
    resolved: dict[str, Any]
    """The values that the defaults came to."""
    hashes: dict[str, str]
    finish_order: Callable[[ScoredRun, OrderAnswer], OrderAnswer]
    """Adds what only this task has."""
    more_bounds: Callable[[ScoredRun, ScoredCheckpoint], list[Bound]] = field(default=lambda run, kept: [])


class Subject(Protocol):
    """A task with its data, read and checked. The long work starts with `bench`."""

    def vet(self, run: Run, predictor: Predictor) -> str:
        """Refuse a run that does not fit, and return the digest of its model's code."""

    def bench(self, cache: Cache) -> Bench: ...
