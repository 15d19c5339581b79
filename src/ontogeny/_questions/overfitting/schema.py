"""The answer to the overfitting question."""

from typing import Literal, NamedTuple

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer, Estimate, Example, Frozen, Series

NOISY = 0.02
"""A rate of wrong labels that is clearly above this is a finding."""
PREFIXES = {"train": "", "test": "test_"}

Doubt = Literal["few_held_out", "many_classes", "not_learned", "clumps", "memorised"]


class Suspect(Example):
    mean_loss: float
    last_loss: float
    suggested: str | None = None
    memorised: bool
    """Whether the last checkpoint fits it although the run as a whole did not."""
    fitted_at: int | None = None
    forgotten: int | None = None
    chance: float | None = None
    """About how many of the labels at this place in the list are wrong, as a share."""


class Swap(Frozen):
    label: str
    suggested: str
    rows: int


class Audited(NamedTuple):
    """The keys of the label audit, for the training or the held-out rows."""

    suspects: tuple[Suspect, ...]
    noise_rate: Estimate | None = None
    noise_doubt: Doubt | None = None
    worth_reading: int | None = None
    swaps: tuple[Swap, ...] = ()

    @property
    def is_noisy(self) -> bool:
        return self.noise_rate is not None and self.noise_rate.interval[0] > NOISY


class OverfittingAnswer(Answer):
    verdict: Literal["none", "harmless", "overconfident", "underconfident", "harmful"] | None = None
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
    noise_rate: Estimate | None = None
    """The share of training labels that are wrong."""
    noise_doubt: Doubt | None = None
    """Why there is no rate, or why its interval is wide."""
    worth_reading: int | None = None
    """For how many rows from the top of the list a label is more likely wrong than right."""
    swaps: tuple[Swap, ...] = ()
    """The commonest among those rows."""
    test_suspects: tuple[Suspect, ...] = ()
    test_noise_rate: Estimate | None = None
    test_noise_doubt: Doubt | None = None
    test_worth_reading: int | None = None
    test_swaps: tuple[Swap, ...] = ()

    def audited(self, side: str) -> Audited:
        return Audited(*(getattr(self, PREFIXES[side] + name) for name in Audited._fields))


QUESTION = Question(__package__, OverfittingAnswer, judges=True)
