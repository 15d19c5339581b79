"""Competence by skill."""

from ontogeny._schema.base import Answer, Frozen, Interval, Result


class Skill(Frozen):
    """One skill, or a tuple of them."""

    name: str
    items: int
    competence: float
    interval: Interval
    weak: bool
    """Whether it fails clearly more often than items at large, allowing for the number of skills."""


class CurvePoint(Frozen):
    """The share of skills that fail more often than `threshold`."""

    threshold: float
    observed: float
    bound: float


class TagIndependence(Frozen):
    statistic: float
    p_value: float
    plausible: bool


class StepRate(Frozen):
    step: float
    failure_rate: float
    interval: Interval


class SkillsAnswer(Answer):
    step: float | None
    items: int
    skills_per_item: float
    failure_rate: float
    failure_interval: Interval
    skills: tuple[Skill, ...]
    """Weakest first."""
    tuples: tuple[Skill, ...]
    curve: tuple[CurvePoint, ...]
    tuple_curve: tuple[CurvePoint, ...]
    independence: TagIndependence | None
    steps: tuple[StepRate, ...]


class SkillsResult(Result):
    source: str
    skills: SkillsAnswer
