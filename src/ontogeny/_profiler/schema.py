"""The report.json of a profile. Each question adds its answer to a run."""

from typing import Any

from pydantic import create_model

from ontogeny._questions.registry import MORE_KEYS, MORE_SUMMARY, QUESTIONS
from ontogeny._schema.base import Frozen, Interval
from ontogeny._schema.profile import Profile, RunResult


class Difference(Frozen):
    """This experiment minus the other, on the same rows. For a step it is their ratio."""

    quantity: str
    own: float
    other: float
    mean: float
    interval: Interval
    clear: bool
    """Whether the interval excludes no difference."""


class Comparison(Frozen):
    differences: tuple[Difference, ...]
    covers_seeds: bool
    """Whether both sides have several runs, so that the intervals include the spread between seeds."""


class Summary(*MORE_SUMMARY, Frozen):  # type: ignore[misc]
    """The runs taken together, as seeds of one experiment."""

    runs: int
    disagreements: tuple[str, ...]
    against: Comparison | None = None


_ANSWERS: dict[str, Any] = {each.name: (each.schema, each.schema(status="skipped")) for each in QUESTIONS}
AnsweredRun = create_model("AnsweredRun", __base__=RunResult, **_ANSWERS)


class ProfileResult(*MORE_KEYS, Profile):  # type: ignore[misc]
    runs: tuple[AnsweredRun, ...]
    against: tuple[AnsweredRun, ...] = ()
    summary: Summary
