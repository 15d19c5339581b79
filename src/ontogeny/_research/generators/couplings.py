"""A free coupling between every two sites and letters: the Potts model of protein families."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from ontogeny._research.generators.generator import Design, Logits, Rows

MOST_COUPLED = 6000
"""Sites times symbols. The couplings are its square."""
COUPLED_BATCHES = 4
"""Each coupling is seen once in a row at most, so a step takes this many of the usual batches."""


class Couplings(nn.Module):
    """The one-hots are centred on their frequencies, so that no coupling has to stand in for a field."""

    allowed: Tensor
    frequencies: Tensor

    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        super().__init__()
        self.causal, self.shape = design.causal, (design.length, base.shape[1])
        site = torch.arange(design.length).repeat_interleave(base.shape[1])
        self.weights = nn.Parameter(torch.zeros(len(site), len(site)))
        self.fields = nn.Parameter(torch.zeros(self.shape))
        self.register_buffer("allowed", site[:, None] > site, persistent=False)
        self.register_buffer("frequencies", base.softmax(-1).expand(self.shape).clone(), persistent=False)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [self.weights], "lr": 0.004, "close_fit_lr": 0.03, "weight_decay": 0.0, "eps": 1e-5},
            {"params": [self.fields], "lr": 0.02, "weight_decay": 0.0},
        ]

    def matrix(self) -> Float[Tensor, "predicted given"]:
        earlier = self.weights * self.allowed
        return earlier if self.causal else earlier + earlier.T

    def centred(self, rows: Rows, hidden: Bool[Tensor, "rows length"] | None = None) -> Logits:
        centred = F.one_hot(rows, self.shape[1]).to(self.frequencies) - self.frequencies
        return centred if hidden is None else centred * ~hidden[..., None]

    def forward(self, rows: Rows, hidden: Bool[Tensor, "rows length"] | None = None) -> Logits:
        coupled = F.linear(self.centred(rows, hidden).flatten(1), self.matrix())
        return coupled.view(-1, *self.shape) + self.fields

    def log_weight(self, rows: Rows) -> Float[Tensor, " rows"]:
        """Of a masked chain's couplings, in which each pair is in the logits of both its sites."""
        return (self.centred(rows) * (self(rows) + self.fields)).sum((1, 2)) / 2


class CoupledRows:
    """The couplings' logits site by site, for rows that change as they are sampled."""

    def __init__(self, couplings: Couplings, rows: Rows) -> None:
        self.couplings, self.centred = couplings, couplings.centred(rows)
        self.matrix = couplings.matrix().view(*couplings.shape, -1)

    def logits_at(self, site: int) -> Float[Tensor, "rows symbols"]:
        return F.linear(self.centred.flatten(1), self.matrix[site], self.couplings.fields[site])

    def put(self, site: int, symbols: Tensor) -> None:
        self.centred[:, site] = F.one_hot(symbols, self.couplings.shape[1]) - self.couplings.frequencies[site]
