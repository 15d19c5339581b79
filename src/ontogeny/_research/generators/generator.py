"""The interface of a generator."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from ontogeny._data.text.corpus import Layout
from ontogeny._research.schema import GeneratorKind

Rows = Int[Tensor, "rows length"]
Sites = Int[Tensor, "rows asked"]
Logits = Float[Tensor, "rows asked symbols"]

_LOGITS_AT_ONCE = 1 << 20
_LOGITS_AT_ONCE_ON_A_DEVICE = 1 << 23


@dataclass(frozen=True)
class Design:
    """What it takes to build a generator again. Saved generators store these fields."""

    kind: GeneratorKind
    causal: bool
    order: int
    length: int
    layout: Layout = "stream"
    width: int = 0
    rank: int = 0
    """Of a causal chain's phrase vectors. 0 for a generator that has none."""


class Generator(nn.Module, ABC):
    """A law over rows of symbols in which at most `order` tokens act together, the predicted one included.

    The context of a site is the row before it for a causal generator, and all the rest for a masked one.
    """

    base: Float[Tensor, "positions symbols"]

    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        """`base` holds the logits that no context moves: one line for each position, or one for all."""
        super().__init__()
        self.design = design
        self.order = design.order
        self.length = design.length
        self.symbols = base.shape[1]
        self.register_buffer("base", base, persistent=False)

    @abstractmethod
    def logits(self, rows: Rows, sites: Sites) -> Logits:
        """The law at each of `sites`. As for a masked model, a row's sites are all hidden at once."""

    def sample(self, count: int, rng: torch.Generator) -> Rows:
        """Exact rows from a causal generator. `rng` is a CPU stream, whatever the device."""
        rows = torch.zeros(count, self.length, dtype=torch.long, device=self.base.device)
        for site in range(self.length):
            rows[:, site] = draw(self.conditional(rows, site), rng)
        return rows

    def sweep(
        self, rows: Rows, sharpness: Float[Tensor, "rows 1"], rng: torch.Generator
    ) -> Float[Tensor, " rows"]:
        """One Gibbs sweep of a masked generator, in place. Returns each row's mean loss on what was drawn."""
        total = self.base.new_zeros(len(rows))
        for site in range(self.length):
            rows[:, site], loss = draw_with_loss(sharpness * self.conditional(rows, site), rng)
            total += loss
        return total / self.length

    def conditional(self, rows: Rows, site: int) -> Float[Tensor, "rows symbols"]:
        sites = torch.full((len(rows), 1), site, device=rows.device)
        return torch.cat([self.logits(rows[part], sites[part])[:, 0] for part in self.batches(len(rows), 1)])

    def every_conditional(self, rows: Rows) -> Logits:
        """The law at every site, with no other site hidden."""
        if self.design.causal:
            return self.logits(rows, all_sites(rows))
        return torch.stack([self.conditional(rows, site) for site in range(self.length)], dim=1)

    def base_at(self, sites: Int[Tensor, "*shape"]) -> Float[Tensor, "*#shape symbols"]:
        return self.base[sites] if len(self.base) > 1 else self.base[0]

    def batches(self, rows: int, asked: int | None = None) -> Iterator[slice]:
        """Slices of rows that are few enough for their activations to stay near the processor's cache."""
        per_row = max((asked or self.length) * self.symbols, self.length * max(self.design.width, 256))
        size = max(1, (_LOGITS_AT_ONCE if self.base.is_cpu else _LOGITS_AT_ONCE_ON_A_DEVICE) // per_row)
        return (slice(start, start + size) for start in range(0, rows, size))

    @torch.no_grad()
    def losses(self, rows: Rows) -> Float[Tensor, "rows length"]:
        """The exact negative log-probability of each symbol in its context."""
        parts = (rows[part] for part in self.batches(len(rows)))
        return torch.cat([loss_of(self.every_conditional(part), part) for part in parts])

    def stored(self) -> dict[str, Tensor]:
        """A copy of what `restore` needs, on the CPU."""
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(state)


class Trainable(Generator):
    """A generator that is fitted by gradient descent."""

    batch_multiple = 1
    """A multiple of the usual batch, for a generator that learns from few of a row's tokens."""

    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        super().__init__(design, base)
        self.bias = nn.Parameter(torch.zeros(self.symbols))
        self.scale = nn.Parameter(torch.ones(()), requires_grad=False)

    def begin(self, rows: Rows, batch_rows: int) -> None:
        """Prepare to be fitted to these rows."""

    def resume(self) -> None:
        """Prepare to be trained further, through `validation_logits` and without a prior."""

    def after_step(self, pace: float) -> None:
        """Update what the optimiser does not hold. `pace` is the part of their peak that its rates had."""

    def copy_to_average(self) -> Self:
        return copy.deepcopy(self)

    @abstractmethod
    def training_loss(self, rows: Rows, rng: torch.Generator) -> Float[Tensor, ""]: ...

    @abstractmethod
    def parameter_groups(self, decay: float) -> list[dict[str, Any]]: ...

    def validation_logits(self, rows: Rows) -> tuple[Logits, Sites]:
        """Logits and their targets, the same on every call."""
        return self.every_conditional(rows), rows


def all_sites(rows: Rows) -> Sites:
    return torch.arange(rows.shape[1], device=rows.device).expand_as(rows)


def hidden_at(rows: Rows, sites: Sites) -> Bool[Tensor, "rows length"]:
    return torch.zeros_like(rows, dtype=torch.bool).scatter_(1, sites, True)


def loss_of(
    logits: Float[Tensor, "*shape symbols"], targets: Int[Tensor, "*shape"]
) -> Float[Tensor, "*shape"]:
    return -logits.log_softmax(-1).gather(-1, targets[..., None])[..., 0]


def draw(logits: Float[Tensor, "rows symbols"], rng: torch.Generator) -> Int[Tensor, " rows"]:
    return draw_with_loss(logits, rng)[0]


def draw_with_loss(
    logits: Float[Tensor, "rows symbols"], rng: torch.Generator
) -> tuple[Int[Tensor, " rows"], Float[Tensor, " rows"]]:
    """One exact draw for each row, by inverting the cumulative distribution."""
    law = logits.softmax(-1)
    cumulative = law.cumsum(-1)
    uniform = (1 - torch.rand(len(law), 1, generator=rng)).to(law, non_blocking=True) * cumulative[:, -1:]
    drawn = torch.searchsorted(cumulative, uniform).clamp(max=law.shape[1] - 1)
    return drawn[:, 0], -law.gather(1, drawn)[:, 0].log()
