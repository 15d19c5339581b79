"""What `ontogeny clone` made."""

from ontogeny._research.schema import Budget, CloneChecks, GeneratorKind
from ontogeny._schema.base import Answer, Interval, Result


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
