"""A vector for each common phrase among the last few tokens, which a causal chain adds to its logits.

A phrase's *shape* is a set of at most k − 1 distances, so it keeps the bound on the order. The shapes are
any one or two of the last WINDOW tokens, and every unbroken run that ends at the last one. The chain's
products reach across the row but have a low rank. Phrases hold what is near and particular, such as how a
word goes on, and each costs a look-up where a wider chain would cost a product.

Every order has all the shapes of the orders below. Otherwise it could gain by terms of a lower order.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from ontogeny._clones.generator import Design, Rows

WINDOW = 4
MOST_OF_ONE_SHAPE = 1 << 18

_FEWEST_UNBROKEN = 3
_FEWEST_BROKEN = 8
_COUNTED_TOKENS = 1 << 23
# These three are part of the saved format: see docs/formats.md.
_MOST_SHAPES = 32
_MULTIPLIER, _MODULUS = 6364136223846793005, 2**38 - 45

Shape = tuple[int, ...]


class Uses(NamedTuple):
    """The vectors that a batch used, how often, and in which contexts: those of the first vector first."""

    vectors: Int[Tensor, " used"]
    counts: Int[Tensor, " used"]
    contexts: Int[Tensor, " uses"]


def shapes_of(order: int) -> list[Shape]:
    distances = range(1, WINDOW + 1)
    near = [shape for size in (1, 2) if size < order for shape in itertools.combinations(distances, size)]
    return near + [tuple(range(1, size + 1)) for size in range(3, order)]


def skipped(shape: Shape) -> int:
    """How many nearer tokens a phrase of several leaves out."""
    return shape[-1] - len(shape) if len(shape) > 1 else 0


class Phrases(nn.Module):
    """A phrase's key is a hash of its symbols, with its shape's number in the lowest bits.

    The first key is 0. Its vector stays zero, and stands for every phrase that is not held.
    """

    keys: Tensor
    vectors: Tensor
    """No buffer, so that they stay in half precision once fitted, whatever the rest is cast to."""
    units: Tensor

    def __init__(self, design: Design, symbols: int) -> None:
        super().__init__()
        self.shapes = shapes_of(design.order)
        self.span = max(shape[-1] for shape in self.shapes)
        self.head = nn.Parameter(design.rank**-0.5 * torch.randn(symbols, design.rank))
        powers = {far: _MOST_SHAPES * pow(_MULTIPLIER, far, _MODULUS) for far in range(self.span, 0, -1)}
        units = [[power * (far in shape) for far, power in powers.items()] for shape in self.shapes]
        self.register_buffer("units", torch.tensor(units), persistent=False)
        self.hold(torch.zeros(1, dtype=torch.long), torch.zeros(1, design.rank))

    def hold(self, keys: Int[Tensor, " phrases"], vectors: Float[Tensor, "phrases rank"]) -> None:
        if vectors.shape != (len(keys), self.head.shape[1]):
            raise RuntimeError("its phrases and their vectors do not match")
        self.register_buffer("keys", keys.to(self.head.device))
        self.vectors = vectors.to(self.head.device)

    def collect(self, rows: Rows) -> None:
        """Hold the commonest phrases of each shape in `rows`. They start at zero, not at random."""
        windows, found = self.windows(rows[: max(1, _COUNTED_TOKENS // rows.shape[1])]), [self.keys[:1]]
        for number, (shape, units) in enumerate(zip(self.shapes, self.units.tolist(), strict=True)):
            keys = torch.full_like(windows[..., 0], number)
            for far in shape:
                keys.add_(windows[..., -far], alpha=units[-far])
            distinct, counts = _sorted(keys.flatten()).unique_consecutive(return_counts=True)
            fewest = _FEWEST_BROKEN if skipped(shape) else _FEWEST_UNBROKEN
            distinct, counts = distinct[counts >= fewest], counts[counts >= fewest]
            found.append(distinct[counts.argsort(descending=True, stable=True)[:MOST_OF_ONE_SHAPE]])
        keys = _sorted(torch.cat(found))
        self.hold(keys, self.head.new_zeros(len(keys), self.head.shape[1]))

    def shape_numbers(self) -> Int[Tensor, " phrases"]:
        return self.keys % _MOST_SHAPES

    def windows(self, rows: Rows) -> Int[Tensor, "rows length span"]:
        """What stands before each site, furthest first: a symbol plus 2, or 1 before the row's start."""
        return F.pad(rows[:, :-1] + 2, (self.span, 0), value=1).unfold(1, self.span, 1)

    def look_up(self, windows: Int[Tensor, "*contexts span"]) -> tuple[Float[Tensor, "contexts rank"], Uses]:
        """Each context's summed vectors. The keys are sorted first, which makes the search far faster."""
        numbers = torch.arange(len(self.shapes), device=windows.device)
        wanted = (windows.reshape(-1, 1, self.span) * self.units).sum(2) + numbers
        order = _argsort(wanted.flatten())
        distinct, counts = wanted.take(order).unique_consecutive(return_counts=True)
        places = torch.searchsorted(self.keys, distinct).clamp_(max=len(self.keys) - 1)
        held = self.keys.take(places) == distinct
        table, lines = self.vectors, places * held
        if (table.dtype, table.device) != (self.head.dtype, self.head.device):
            table, lines = table[lines.to(table.device)].to(self.head), torch.arange(len(lines)).to(lines)
        by_context = torch.empty_like(wanted).put_(order, lines.repeat_interleave(counts))
        uses = Uses(places[held], counts[held], order[held.repeat_interleave(counts)] // len(self.shapes))
        return F.embedding_bag(by_context, table, mode="sum"), uses

    def forward(self, rows: Rows, sites: Int[Tensor, "rows asked"]) -> Float[Tensor, "rows*asked rank"]:
        return self.look_up(self.windows(rows).take_along_dim(sites[..., None], dim=1))[0]


# On a CPU, NumPy's sorts are vectorised and torch's are not.


def _sorted(keys: Int[Tensor, " keys"]) -> Int[Tensor, " keys"]:
    return torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values


def _argsort(keys: Int[Tensor, " keys"]) -> Int[Tensor, " keys"]:
    return torch.from_numpy(keys.numpy().argsort()) if keys.is_cpu else keys.argsort()
