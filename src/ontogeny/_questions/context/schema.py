"""The answer to the context question."""

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer, Frozen, Interval, Series


class Reach(Frozen):
    tokens: int
    """The most that a prediction could look back on."""
    loss: Series


class Shading(Frozen):
    step: int | None
    effects: tuple[float, ...]
    """For each token, how far the evidence for the target falls when that token is redrawn."""


class ShadedPassage(Frozen):
    id: str
    tokens: tuple[str, ...]
    target: str
    shadings: tuple[Shading, ...]


class ContextAnswer(Answer):
    effective_order: Series = ()
    """None where the prediction does not clearly rest on the context."""
    effective_order_interval: tuple[Interval | None, ...] = ()
    reach: tuple[Reach, ...] = ()
    copying: Series = ()
    """The loss on a run of random tokens, minus the loss on its repeat."""
    examples: tuple[ShadedPassage, ...] = ()


QUESTION = Question(__package__, ContextAnswer)
