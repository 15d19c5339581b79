"""The answer to the order question."""

from typing import Literal

from ontogeny._findings.base import Answer, Finding, Interval, Series, Thumbnail

OrderStatus = Literal["learned", "learning", "not_started", "before_first_checkpoint", "unresolved"]
Sampler = Literal["gibbs", "metropolis"]
GeneratorKind = Literal["chain", "squared", "ngram"]


class Agreement(Finding):
    """Pearson correlation between a clone's connected statistics and the training data's."""

    points: int
    clone: float | None
    real: float | None
    """The same measure for real held-out rows: what a perfect clone would reach."""


class Mixing(Finding):
    """How far the Markov chains behind a masked clone can be trusted. Losses are conditional, per token."""

    sampler: Sampler
    sweeps: int
    r_hat: float | None
    unchanged_share: float
    """Of the tokens halfway through the sweeps, those that are the same at the end."""
    unchanged_by_chance: float
    loss: float
    loss_from_cold: float
    real_loss: float
    mixed: bool
    drifted: bool
    """Whether the samples are clearly more or less predictable than real rows."""


class CloneChecks(Finding):
    """How good a generator and its samples are."""

    entropy: float | None
    measured_order: int | None
    mixing: Mixing | None
    copied_share: float | None
    real_copied_share: float | None
    copied_span: int
    agreement: tuple[Agreement, ...]
    samples: tuple[str, ...]


class Budget(Finding):
    """What was spent on each of an order's generators."""

    steps: int
    tokens: int
    settled: bool
    """Whether the loss on the generator's validation rows had stopped falling."""
    late_gain: float | None = None
    """How far that loss still fell in the second half of the budget."""


class Clone(Finding):
    """One order of interaction: whether the data has it, and when the model learned it."""

    order: int
    status: OrderStatus
    reason: str | None
    remedy: str | None
    learned_at: float | None
    learned_at_interval: Interval | None
    loss: Series
    share: Series
    share_interval: tuple[Interval | None, ...]
    floor: float
    floor_interval: Interval
    baseline_order: int
    gain: float
    gain_interval: Interval
    reliability: float | None
    budget: Budget | None
    checks: CloneChecks | None
    """None for a classifier's clones, which are Gaussian."""
    accuracy: Series = ()


class Control(Finding):
    """Rows sampled from the run's own last checkpoint: a clone with no bound on its order."""

    loss: Series
    mixing: Mixing
    samples: tuple[str, ...]


class GalleryRow(Finding):
    """One example of each class: real (order None), or from a clone."""

    order: int | None
    labels: tuple[str, ...]
    thumbnails: tuple[Thumbnail, ...] = ()
    points: tuple[tuple[int, float, float], ...] = ()
    """Where the inputs are no images: class, and place on the data's first two principal axes."""


class OrderAnswer(Answer):
    clones: tuple[Clone, ...] = ()
    real_loss: Series = ()
    """Loss on the real rows on which the shares were measured."""
    temperature: Series = ()
    control: Control | None = None
    real_accuracy: Series = ()
    gallery: tuple[GalleryRow, ...] = ()


class CloneAnswer(Answer, CloneChecks):
    """What `ontogeny clone` made."""

    order: int
    generator: GeneratorKind
    sequences: int
    length: int
    floor: float
    floor_interval: Interval
    budget: Budget | None
    real_samples: tuple[str, ...]


class OrderAcrossSeeds(Finding):
    """One order over all runs. The mean step is geometric, over the runs that have a step."""

    order: int
    statuses: tuple[OrderStatus, ...]
    learned_at_mean: float | None
    learned_at_range: Interval | None
