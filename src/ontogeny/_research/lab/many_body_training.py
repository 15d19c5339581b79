"""The models of `lab many-body`, and their training on the four-body source."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ontogeny._models.saving.recorder import Recorder
from ontogeny._models.training import train
from ontogeny._research.generators.generator import all_sites
from ontogeny._research.generators.squared import SquaredLayers
from ontogeny._research.lab.four_body import GROUP_SIZE, GROUPS, LENGTH, TOKENS, exact_floor
from ontogeny._runtime.progress import Advance

MASK_ID = TOKENS
GRADED_START = 0.45
"""The first layer's starting weights, as a part of the other layers'."""


class SquaredModel(nn.Module):
    """Squared layers on one-hot tokens. The mask is the zero vector."""

    def __init__(self, layers: int, first_layer_start: float = GRADED_START) -> None:
        super().__init__()
        self.layers = SquaredLayers(layers, LENGTH, TOKENS, TOKENS)
        for index, attention in enumerate(self.layers.attention):
            size = first_layer_start if (layers, index) == (3, 0) else 1
            nn.init.normal_(attention, std=0.07 * size)
            nn.init.normal_(self.layers.values[index], std=0.14 * size)

    def forward(self, ids: Tensor, sites: Tensor | None = None) -> Tensor:
        one_hots = F.embedding(ids, torch.eye(TOKENS + 1, TOKENS, device=ids.device))
        return self.layers(one_hots, all_sites(ids) if sites is None else sites)


class Transformer(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS + 1, width)
        self.positions = nn.Parameter(torch.randn(LENGTH, width))
        layer = partial(
            nn.TransformerEncoderLayer, width, 2, 2 * width, 0.0, batch_first=True, norm_first=True
        )
        self.blocks = nn.Sequential(layer(), layer())
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, TOKENS))

    def forward(self, ids: Tensor, sites: Tensor | None = None) -> Tensor:
        logits = self.head(self.blocks(self.embedding(ids) + self.positions))
        return logits if sites is None else logits.take_along_dim(sites[..., None], dim=1)


@dataclass
class History:
    """What was measured at each recorded step."""

    steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    displacements: list[list[float]] = field(default_factory=list)
    """Of each squared layer: the mean square change of A, plus that of V."""


@dataclass(frozen=True)
class Training:
    rows: Tensor
    test: Tensor
    batch: int
    rate: float
    one_mask: bool
    """One hidden token in a row, as in the paper. Otherwise one in each group, for five times the signal."""
    seed: int

    def of_squared(self, model: SquaredModel, folder: Path, advance: Advance) -> History:
        """SGD with momentum, until some time after the last drop that the model's depth allows."""
        layers = model.layers
        order = len(layers.attention) + 1
        past_the_drop = (exact_floor(order - 1) + 2 * exact_floor(order)) / 3
        start = [parameter.detach().clone() for parameter in model.parameters()]
        optimiser = torch.optim.SGD(model.parameters(), lr=self.rate, momentum=0.9)
        rng = torch.Generator().manual_seed(self.seed)
        recorder = Recorder(folder, per_doubling=8)
        history = History()
        step, end = 0, round(4000 / self.rate)
        while step <= end:
            if self._record(model, step, recorder, history, force=step == end):
                pairs = zip(model.parameters(), start, strict=True)
                moved = [(now.detach() - then).square().mean().item() for now, then in pairs]
                history.displacements.append(np.add(moved[: order - 1], moved[order - 1 :]).tolist())
                if history.losses[-1] < past_the_drop:
                    end = min(end, step + round(400 / self.rate))
            optimiser.zero_grad()
            self._batch_loss(model, rng).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=self.rows.is_cpu or None)
            optimiser.step()
            step += 1
            advance(0)
        advance(1)
        return history

    def of_transformer(self, model: Transformer, steps: int, folder: Path, advance: Advance) -> History:
        rng = torch.Generator().manual_seed(self.seed)
        recorder = Recorder(folder, per_doubling=3)
        history = History()
        groups = [{"params": list(model.parameters()), "lr": 0.01, "weight_decay": 0.01}]
        for step in train(groups, lambda: self._batch_loss(model, rng), steps=steps, warm_up=50):
            self._record(model, step, recorder, history, force=step == steps)
            advance((step > 0) / steps)
        return history

    def _record(
        self, model: nn.Module, step: int, recorder: Recorder, history: History, *, force: bool
    ) -> bool:
        if (0 < step < 32 and step & (step - 1)) or not recorder.record(model, step, force=force):
            return False
        rng = torch.Generator().manual_seed(0)
        with torch.no_grad():
            losses = [
                _loss(model, rows, _one_site_per_group(len(rows), rng)) for rows in self.test.split(1000)
            ]
        history.steps.append(step)
        history.losses.append(float(torch.stack(losses).mean()))
        return True

    def _batch_loss(self, model: nn.Module, rng: torch.Generator) -> Tensor:
        rows = self.rows[torch.randint(len(self.rows), (self.batch,), generator=rng)]
        if self.one_mask and isinstance(model, SquaredModel):
            return _loss(model, rows, torch.randint(LENGTH, (self.batch, 1), generator=rng))
        return _loss(model, rows, _one_site_per_group(self.batch, rng))


def _one_site_per_group(rows: int, rng: torch.Generator) -> Tensor:
    return torch.randint(GROUP_SIZE, (rows, GROUPS), generator=rng) + GROUP_SIZE * torch.arange(GROUPS)


def _loss(model: nn.Module, rows: Tensor, sites: Tensor) -> Tensor:
    sites = sites.to(rows.device)
    logits = model(rows.scatter(1, sites, MASK_ID), sites)
    return F.cross_entropy(logits.flatten(0, 1), rows.gather(1, sites).flatten())
