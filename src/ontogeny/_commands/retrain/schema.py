"""What retraining a recipe showed."""

from typing import Literal

from ontogeny._commands.baseline import Baseline
from ontogeny._schema.base import Answer, Estimate, Example, Frozen, Result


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
