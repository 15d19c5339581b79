"""What retraining a recipe showed."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ontogeny._commands.baseline import Baseline
from ontogeny._schema.base import Answer, Estimate, Example, Frozen, Result
from ontogeny._schema.options import LabelOptions, Positive, listed


class NoiseLevel(Frozen):
    share: float
    error: Estimate
    tempered_error: float
    """What one nearest neighbour with the same clean error would have."""
    flips_fitted: float | None
    kappa: Estimate | None


class SizeLevel(Frozen):
    size: int
    rows: float
    loss: Estimate


class SizeChange(Estimate):
    """The loss at the larger size minus that at the smaller."""

    smaller: int
    larger: int


class Memorised(Example):
    score: float
    p_value: float


class RetrainAnswer(Answer):
    vary: Literal["noise", "size", "subsets"]
    verdict: (
        Literal[
            "benign", "tempered", "catastrophic", "helps", "hurts", "flat", "memorises", "no_memorisation"
        ]
        | None
    ) = None
    metric: str
    fits: int
    kappa: Estimate | None = None
    chance_error: float | None = None
    noise: tuple[NoiseLevel, ...] = ()
    grows_by: Literal["rows", "groups", "time"] | None = None
    loss_cap: float | None = None
    sizes: tuple[SizeLevel, ...] = ()
    change: SizeChange | None = None
    """The pair of sizes that decided the verdict."""
    last_change: SizeChange | None = None
    """From about half the largest size to the largest."""
    forecast: SizeLevel | None = None
    memorised_rows: int | None = None
    memorised: tuple[Memorised, ...] = ()
    scores: tuple[float | None, ...] = ()
    """Each training row's memorisation: its accuracy when in the subset, minus when out."""
    baseline: Baseline | None = None
    """Against the fits without flips, those of the best size, or the rows that a subset left out."""


class RetrainResult(Result):
    source: str
    retrain: RetrainAnswer


class RetrainOptions(LabelOptions):
    vary: Literal["noise", "size", "subsets"]
    time_column: str | None = None
    text_column: str | None = None
    repeats: Annotated[int, Field(ge=3, le=100_000)] | None = None
    noise: (
        Annotated[list[Annotated[float, Field(gt=0, lt=0.5)]], BeforeValidator(listed), Field(min_length=1)]
        | None
    ) = None
    sizes: (
        Annotated[
            list[Annotated[int, Field(ge=1)]], BeforeValidator(listed), Field(min_length=2, max_length=100)
        ]
        | None
    ) = None
    loss_cap: Positive | None = None
