"""The answer to the memorisation question."""

from typing import Literal

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer, Frozen


class Recited(Frozen):
    id: str
    """A training row that holds it."""
    copies: int
    tokens: int
    score: float
    """Its surprise in nats, given the other training text."""
    since_step: int | None
    prefix: str
    """The end of what the model was given."""
    text: str


class MemorisationAnswer(Answer):
    verdict: Literal["none", "recites"] | None = None
    step: int | None = None
    """The checkpoint that was searched."""
    threshold: float | None = None
    searched_rows: int = 0
    searched_share: float | None = None
    """Of the training data, what the model was run on. Repeats are looked for in all of it."""
    recited: tuple[Recited, ...] = ()


QUESTION = Question(__package__, MemorisationAnswer)
