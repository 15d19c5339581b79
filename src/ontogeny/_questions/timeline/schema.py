"""The answer to the timeline question."""

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer
from ontogeny._schema.profile import Event


class TimelineAnswer(Answer):
    events: tuple[Event, ...] = ()
    """In order of step."""


QUESTION = Question(__package__, TimelineAnswer)
