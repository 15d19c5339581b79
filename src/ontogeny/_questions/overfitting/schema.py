"""The answer to the overfitting question."""

from typing import Literal

from ontogeny._schema.base import Answer, Estimate, Example, Series

CODES = ("overfitting",)


class Suspect(Example):
    mean_loss: float
    last_loss: float
    suggested: str | None = None
    memorised: bool
    """Whether the last checkpoint fits it although the run as a whole did not."""
    fitted_at: int | None = None
    forgotten: int | None = None


class OverfittingAnswer(Answer):
    verdict: Literal["none", "harmless", "overconfident", "harmful"] | None = None
    best_step: int | None = None
    gap: Estimate | None = None
    """Held-out minus training loss at the last checkpoint."""
    loss_cost: Estimate | None = None
    """Each cost is the last checkpoint's value minus that of the earlier checkpoint that was best by it."""
    tempered_cost: Estimate | None = None
    error_cost: Estimate | None = None
    metric_cost: Estimate | None = None
    """In the metric of `keep`, where that is not the accuracy or the loss. Above 0 is worse."""
    objective_differs: bool = False
    """Whether the training rows show that training lowered something other than the measured loss."""
    temperature: float | None = None
    tempered_loss: Series = ()
    rows_needed: int | None = None
    signal_to_noise: float | None = None
    """N·SNR² from the class moments, for two classes."""
    suspects: tuple[Suspect, ...] = ()
