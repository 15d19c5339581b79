"""The n-gram generator, which limits distance where the others limit order (Belrose et al., 2024).

Counts are smoothed by absolute discounting with a prior, level by level:

    p(v | context) = [max(count − D, 0) + (D · kinds + α) · p(v | shorter context)] / (total + α)
"""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from ontogeny._research.generators.generator import Design, Generator, Logits, Rows, Sites

_DISCOUNT = 0.75
_PRIORS = (0.1, 1.0, 10.0, 100.0, 1e3, 1e4, 1e6)
_TABLES = ("contexts", "totals", "kinds", "pairs", "counts", "prior")

Windows = Int[Tensor, "*shape order"]
"""A symbol and those before it, nearest first. Places before the row's start hold the number of symbols."""


class _Level(nn.Module):
    """The counts for one length of context, keyed by the shorter context's place and one more symbol."""

    contexts: Tensor
    totals: Tensor
    kinds: Tensor
    pairs: Tensor
    counts: Tensor
    prior: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in _TABLES:
            self.register_buffer(name, torch.zeros(0))


class Ngram(Generator):
    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        super().__init__(design, base)
        self.levels: Any = nn.ModuleList(_Level() for _ in range(design.order - 1))

    def count(self, rows: Rows, validation: Rows) -> None:
        """Count `rows`, and choose each level's prior α on `validation`."""
        windows, checked = self._windows(rows).flatten(0, 1), self._windows(validation)
        places = torch.zeros_like(windows[:, 0])
        for depth, level in enumerate(self.levels, start=1):
            keys = places * (self.symbols + 1) + windows[:, depth]
            level.contexts, places, totals = keys.unique(return_inverse=True, return_counts=True)
            level.pairs, counts = (places * self.symbols + windows[:, 0]).unique(return_counts=True)
            level.totals, level.counts = totals.to(self.base), counts.to(self.base)
            level.kinds = (level.pairs // self.symbols).bincount().to(self.base)
            scores = {}
            for prior in _PRIORS:
                level.prior = self.base.new_tensor(prior)
                hits = self._log_probability(checked[..., 1 : depth + 1], checked[..., 0])
                scores[prior] = float(hits.mean())
            level.prior = self.base.new_tensor(max(scores, key=scores.__getitem__))

    def restore(self, state: dict[str, Tensor]) -> None:
        for depth, level in enumerate(self.levels):
            for name in _TABLES:
                setattr(level, name, state[f"levels.{depth}.{name}"].to(self.base.device))

    def left_to_right(self) -> "Ngram":
        """The same law with causal conditionals, from which rows are drawn exactly."""
        causal = Ngram(replace(self.design, causal=True), self.base)
        causal.levels = self.levels
        return causal

    def logits(self, rows: Rows, sites: Sites) -> Logits:
        """For a masked task, the same law's conditional: the product of all n-grams that hold the site."""
        windows, candidates = self._windows(rows), torch.arange(self.symbols, device=rows.device)
        contexts = windows.take_along_dim(sites[..., None], 1)[:, :, None, 1:]
        logits = self._log_probability(contexts, candidates)
        for ahead in range(1, 1 if self.design.causal else self.order):
            later = windows.take_along_dim((sites + ahead).clamp(max=self.length - 1)[..., None], 1)
            later = later[:, :, None].repeat(1, 1, self.symbols, 1)
            later[..., ahead] = candidates
            within_row = (sites + ahead < self.length)[..., None]
            logits = logits + within_row * self._log_probability(later[..., 1:], later[..., 0])
        return logits

    def _windows(self, rows: Rows) -> Windows:
        return F.pad(rows, (self.order - 1, 0), value=self.symbols).unfold(1, self.order, 1).flip(2)

    def _log_probability(
        self, contexts: Int[Tensor, "*#shape depth"], targets: Int[Tensor, "*#shape"]
    ) -> Tensor:
        probability = self.base.softmax(-1).mean(0)[targets]
        places = torch.zeros_like(contexts[..., 0])
        known = torch.ones_like(contexts[..., 0], dtype=torch.bool)
        for level, symbol in zip(self.levels, contexts.unbind(-1), strict=False):
            places, found = _find(level.contexts, places * (self.symbols + 1) + symbol)
            known = known & found
            pair, counted = _find(level.pairs, places * self.symbols + targets)
            own = counted * (level.counts[pair] - _DISCOUNT)
            passed_on = (_DISCOUNT * level.kinds[places] + level.prior) * probability
            smoothed = (own + passed_on) / (level.totals[places] + level.prior)
            probability = torch.where(known, smoothed, probability)
        return probability.clamp(min=1e-30).log()


def _find(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    places = torch.searchsorted(keys, wanted.contiguous()).clamp(max=len(keys) - 1)
    return places, keys[places] == wanted
