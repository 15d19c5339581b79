"""What a held-out number is worth."""

from ontogeny._questions.question import Question
from ontogeny._schema.base import Estimate
from ontogeny._schema.held_out import HeldOutScore


class ContextLoss(Estimate):
    """The loss on tokens whose last `length` tokens of context, and no next longer one, occur in training."""

    length: int
    share: float


class TrustAnswer(HeldOutScore):
    step: int | None = None
    error: Estimate | None = None
    contexts: tuple[ContextLoss, ...] = ()


QUESTION = Question(__package__, TrustAnswer)
