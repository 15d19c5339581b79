"""What all results share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

CONFIDENCE = 0.95

Interval = tuple[float, float]
Series = tuple[float | None, ...]
"""One value for each checkpoint of the run, None where the checkpoint could not be scored."""
Thumbnail = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]+$")]
"""A PNG file in base 64."""
Clock = Literal["step", "epoch"]
"""What the steps of a run count."""
RowKind = Literal["independent", "ordered", "grouped"]
NumberKind = Literal["certificate", "estimate", "diagnostic"]


class Frozen(BaseModel):
    """The base of every part of a result: immutable, and finite so that it is strict JSON.

    A field added after a release needs a default.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(Frozen):
    mean: float
    interval: Interval


class Answer(Frozen):
    """The answer to one question. When it is not `answered`, `reason` and `remedy` say why and what helps."""

    status: Literal["answered", "undecided", "skipped"]
    reason: str | None = None
    remedy: str | None = None


class Notice(Frozen):
    """A warning. Programs match on `code`; the wording of `message` may change."""

    code: str
    message: str


class Assumption(Frozen):
    """A guess about a file or a model, and how to overrule it."""

    about: str
    assumed: str
    remedy: str


class Provenance(Frozen):
    """What it takes to get the same result again."""

    versions: dict[str, str]
    seed: int
    settings: dict[str, JsonValue]
    hashes: dict[str, str]


class Example(Frozen):
    """A training row, counted from 0 in the order of its file."""

    row: int
    id: str | None = None
    """The user's name for it, or else its file and line."""
    label: str | None = None
    text: str | None = None
    thumbnail: Thumbnail | None = None


FORMAT = 1


class Result(Frozen):
    format: int = FORMAT
    command: str
    task: str | None
    unit: str = "nats"
    confidence: float = CONFIDENCE
    warnings: tuple[Notice, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    provenance: Provenance
    files: tuple[Annotated[str, Field(pattern=r"^[a-z0-9-]+\.(parquet|npz)$")], ...] = ()
    """Parts of the result that are too large for JSON, and lie beside it."""
