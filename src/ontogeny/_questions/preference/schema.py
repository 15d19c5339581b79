"""How well a model orders pairs of answers, and what tuning did to their likelihood."""

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer, Series


class PreferenceAnswer(Answer):
    beta: float | None = None
    """None for a reward model."""
    accuracy: Series = ()
    """The fraction of held-out pairs in which the chosen answer has the higher reward. A tie is wrong."""
    margin: Series = ()
    """The chosen answer's reward minus the rejected one's."""
    chosen: Series = ()
    """The mean log-probability of a whole chosen answer. For a reward model, its mean reward."""
    rejected: Series = ()
    longer_wins: Series = ()
    """Among pairs of unequal length, the fraction in which the longer answer has the higher reward."""
    longer_chosen: float | None = None
    """Among the same pairs, the fraction in which the longer answer is the chosen one."""
    collapsed_at: int | None = None
    """The step from which the chosen answers are far less likely, and the decoded answers worse."""


QUESTION = Question(__package__, PreferenceAnswer, judges=True, is_always_asked=True)
