"""The outcome of an experiment."""

from ontogeny._schema.base import Answer, Frozen, Result
from ontogeny._schema.chart import Chart


class Claim(Frozen):
    claim: str
    expected: str
    measured: float | tuple[float | None, ...] | str | None
    holds: bool


class Sheet(Frozen):
    """A small table of measurements."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | float | None, ...], ...]
    note: str | None = None


class LabAnswer(Answer):
    name: str
    setting: str
    claims: tuple[Claim, ...]
    charts: tuple[Chart, ...]
    sheets: tuple[Sheet, ...] = ()


class LabResult(Result):
    lab: LabAnswer
