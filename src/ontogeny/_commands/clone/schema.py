"""What `ontogeny clone` made."""

from typing import Annotated, Literal

from pydantic import Field

from ontogeny._schema.base import Answer, Interval, Result
from ontogeny._schema.clones import Budget, CloneChecks, GeneratorKind
from ontogeny._schema.options import CorpusOptions, GeneratorOptions, Order


class CloneAnswer(Answer, CloneChecks):
    """What `ontogeny clone` made."""

    order: int
    generator: GeneratorKind
    sequences: int
    length: int
    floor: float
    floor_interval: Interval
    budget: Budget | None
    real_samples: tuple[str, ...]


class CloneResult(Result):
    source: str
    saved_to: str | None = None
    clone: CloneAnswer


class CloneOptions(CorpusOptions, GeneratorOptions):
    task: Literal["causal", "masked"] | None = None
    order: Order | None = None
    sequences: Annotated[int, Field(ge=1)] | None = None
