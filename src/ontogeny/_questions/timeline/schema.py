"""The answer to the timeline question."""

from ontogeny._schema.base import Answer
from ontogeny._schema.profile import Event


class TimelineAnswer(Answer):
    events: tuple[Event, ...] = ()
    """In order of step."""
