"""The parts that causal and masked chains share."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from ontogeny._research.generators.convolution import Values
from ontogeny._research.generators.couplings import COUPLED_BATCHES, MOST_COUPLED, Couplings
from ontogeny._research.generators.generator import Design, Trainable

_FULL_STRENGTH_REACH = 2
_FEW_SYMBOLS = 16
_BLOCK = 8
_EVERYWHERE = slice(None)


class Link(nn.Module):
    """One factor of the product. Where position matters, it has a gate for each, going in and coming out."""

    reach: Tensor

    def __init__(self, design: Design, symbols: int, *, offset: float) -> None:
        super().__init__()
        width, length = design.width, design.length
        distances = torch.arange(1.0, length)
        # Each channel starts out looking at one distance, mostly a short one.
        peaks = torch.multinomial(distances**-2, width, replacement=True)
        taps = F.one_hot(peaks, length - 1) + 0.05 * torch.randn(width, length - 1) / distances
        self.embedding = nn.Parameter(0.3 * torch.randn(symbols, width))
        self.taps = nn.Parameter(taps)
        self.offset = nn.Parameter(torch.full((width, 1, 1), offset))
        self.gates = None if design.layout == "stream" else nn.Parameter(torch.zeros(2, width, 1, length))
        # Far taps are many and mostly idle. Scaled down, they add little noise and can still grow.
        self.register_buffer("reach", (_FULL_STRENGTH_REACH / distances).clamp(max=1), persistent=False)

    def gate_in(self, values: Values, at: slice = _EVERYWHERE) -> Values:
        return values if self.gates is None else values * (1 + self.gates[0, :, :, at])

    def gate_out(self, values: Values, at: slice = _EVERYWHERE) -> Values:
        return values if self.gates is None else values * (1 + self.gates[1, :, :, at])

    def kernel(self) -> Float[Tensor, "width length-1"]:
        return self.taps * self.reach


class Chain(Trainable):
    """An alignment's chain also has a coupling for every pair of sites and letters."""

    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        super().__init__(design, base)
        offsets = [*[1.0] * (design.order - 2), 0.0]
        self.links: Any = nn.ModuleList(Link(design, self.symbols, offset=offset) for offset in offsets)
        self.head = nn.Parameter(0.01 * torch.randn(self.symbols, design.width))
        coupled = design.layout == "alignment" and self.length * self.symbols <= MOST_COUPLED
        self.couplings = Couplings(design, base) if coupled else None
        self.batch_multiple = COUPLED_BATCHES if design.layout == "alignment" else 1

    def parameter_groups(self, decay: float) -> list[dict[str, Any]]:
        gates = [link.gates for link in self.links if link.gates is not None]
        return [
            {"params": [link.embedding for link in self.links], "lr": 0.08, "weight_decay": decay},
            {"params": [link.taps for link in self.links], "lr": 0.02, "weight_decay": decay},
            {"params": [self.head], "lr": 0.006, "weight_decay": decay},
            {"params": [self.bias, *(link.offset for link in self.links)], "lr": 0.02, "weight_decay": 0.0},
            {"params": gates, "lr": 0.02, "weight_decay": decay},
            *([] if self.couplings is None else self.couplings.parameter_groups()),
        ]

    def embed(
        self,
        table: Float[Tensor, "symbols width"],
        rows: Int[Tensor, "rows span"],
        hidden: Bool[Tensor, "rows span"] | None = None,
    ) -> Values:
        """A hidden symbol counts as the average one."""
        if len(table) <= _FEW_SYMBOLS:
            # This product comes out by channel, and costs less than transposing what is looked up.
            one_hot = torch.arange(len(table), device=rows.device)[:, None] == rows.flatten()
            values = table.T @ one_hot.to(table)
        else:
            values = F.embedding(rows.flatten(), table).T.contiguous()
        values = values.view(-1, *rows.shape)
        if hidden is None:
            return values
        return torch.where(hidden, (self.base.softmax(-1) @ table).T[:, None], values)


class Unfolding:
    """A chain's states g, extended one site at a time as the symbols are drawn.

    Reading all earlier sites again at each site would be bound by memory. So they are read once for a block
    of sites, and each new site is then added to the rest of its block.
    """

    def __init__(self, chain: Chain, count: int) -> None:
        self.chain = chain
        self.products = chain.head.new_empty(len(chain.links), chain.design.width, chain.length, count)
        self.tables = [link.embedding.T.contiguous() for link in chain.links]
        self.kernels = [F.pad(link.kernel(), (0, _BLOCK)) for link in chain.links]
        self.sums: list[Float[Tensor, "width block rows"]] = []

    def states_at(self, site: int) -> list[Float[Tensor, "width rows 1"]]:
        """g_2 to g_k, from the symbols before `site`."""
        links, here = self.chain.links, slice(site, site + 1)
        if site % _BLOCK == 0:
            self.sums = [
                torch.baddbmm(link.offset, kernel.unfold(1, site, 1)[:, :_BLOCK].flip(2), product[:, :site])
                for link, product, kernel in zip(links, self.products, self.kernels, strict=True)
            ]
        return [
            link.gate_out(summed[:, site % _BLOCK, :, None], here)
            for link, summed in zip(links, self.sums, strict=True)
        ]

    def extend(self, site: int, symbols: Int[Tensor, " rows"], states: list[Tensor]) -> None:
        here, done = slice(site, site + 1), site % _BLOCK + 1
        for index, link in enumerate(self.chain.links):
            factor = link.gate_in(self.tables[index].index_select(1, symbols)[..., None], here)
            product = (factor * states[index - 1] if index else factor).mT
            self.products[index, :, here] = product
            self.sums[index][:, done:].addcmul_(self.kernels[index][:, : _BLOCK - done, None], product)
