"""What is known of a generator and its samples."""

from typing import Annotated, Literal

from pydantic import Field

from ontogeny._schema.base import Frozen
from ontogeny._schema.options import Flag, Options

Sampler = Literal["gibbs", "metropolis"]
GeneratorKind = Literal["chain", "squared", "ngram"]
Order = Annotated[int, Field(ge=1, le=33)]


class GeneratorOptions(Options):
    section = "Clones, for the question `order`"

    generator: Annotated[GeneratorKind, Flag("chain|squared|ngram", hides_default=True)] = "chain"
    """The kind of generator. Default: chain."""
    sampler: Annotated[Sampler | None, Flag("gibbs|metropolis")] = None
    """The Markov chains that draw masked clones. Default: gibbs; metropolis for squared."""
    sweeps: Annotated[Annotated[int, Field(ge=8, le=10**6)] | None, Flag("N")] = None
    """Sweeps of each Markov chain, for masked clones."""


class Agreement(Frozen):
    """Pearson correlation between a clone's connected statistics and the training data's."""

    points: int
    clone: float | None
    real: float | None
    """The same measure for real held-out rows: what a perfect clone would reach."""


class Mixing(Frozen):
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


class CloneChecks(Frozen):
    """How good a generator and its samples are."""

    entropy: float | None
    measured_order: int | None
    mixing: Mixing | None
    copied_share: float | None
    real_copied_share: float | None
    copied_span: int
    agreement: tuple[Agreement, ...]
    samples: tuple[str, ...]


class Budget(Frozen):
    """What was spent on each of an order's generators."""

    steps: int
    tokens: int
    settled: bool
    """Whether the loss on the generator's validation rows had stopped falling."""
    late_gain: float | None = None
    """How far that loss still fell in the second half of the budget."""
