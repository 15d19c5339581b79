"""The report.json of a profile. Each question adds its answer to a run."""

from typing import Any

from pydantic import create_model

from ontogeny._questions.registry import MORE_KEYS, MORE_SUMMARY, QUESTIONS
from ontogeny._schema.base import Estimate, Frozen, Interval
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


class Standing(Frozen):
    """A run's held-out score at its checkpoint to keep, in the metric of `keep`."""

    run: str
    score: Estimate
    behind: Estimate | None = None
    """How much worse it is than the first of the ranking, paired on the rows."""


class RunSetting(Frozen):
    """A setting in which the runs differ."""

    name: str
    values: dict[str, str]
    """By the name of the run."""


class Summary(*MORE_SUMMARY, Frozen):  # type: ignore[misc]
    """The runs taken together."""

    runs: int
    disagreements: tuple[str, ...]
    against: Comparison | None = None
    best_run: str | None = None
    """None unless it leads another run. The runs are then taken as seeds of one experiment."""
    ties: tuple[str, ...] = ()
    """The runs that the first of the ranking does not lead, itself included."""
    ranking: tuple[Standing, ...] = ()
    """Best first. It is empty for one run, with --against, and without held-out rows."""
    settings: tuple[RunSetting, ...] = ()


_ANSWERS: dict[str, Any] = {each.name: (each.schema, each.schema(status="skipped")) for each in QUESTIONS}
AnsweredRun = create_model("AnsweredRun", __base__=RunResult, **_ANSWERS)


class ProfileResult(*MORE_KEYS, Profile):  # type: ignore[misc]
    runs: tuple[AnsweredRun, ...]
    against: tuple[AnsweredRun, ...] = ()
    summary: Summary
