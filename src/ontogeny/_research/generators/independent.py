"""Orders 0 and 1: symbols that take no notice of each other."""

import numpy as np
import torch
from jaxtyping import Float, Int

from ontogeny._research.generators.generator import Design, Generator, Logits, Rows, Sites
from ontogeny._stats.intervals import Mean

_PRIOR_ROWS = 4.0 ** np.arange(8)


class Independent(Generator):
    def logits(self, rows: Rows, sites: Sites) -> Logits:
        return self.base_at(sites).expand(*sites.shape, -1)

    def sample(self, count: int, rng: torch.Generator) -> Rows:
        probabilities = self.base.cpu().softmax(-1).expand(self.length, -1)
        columns = torch.multinomial(probabilities, count, replacement=True, generator=rng)
        return columns.T.contiguous().to(self.base.device)


def independent(
    length: int, base: Float[torch.Tensor, "positions symbols"], *, causal: bool = True
) -> Independent:
    return Independent(Design("chain", causal, 1, length), base)


def log_frequencies(
    fit: Int[np.ndarray, "rows length"],
    weights: Float[np.ndarray, " rows"] | None,
    validation: Int[np.ndarray, "_ length"],
    symbols: int,
    *,
    aligned: bool,
) -> Float[torch.Tensor, "positions symbols"]:
    """Aligned rows get them by position, if that clearly helps on `validation`."""
    by_token = None if weights is None else np.repeat(weights, fit.shape[1])
    pooled = np.bincount(fit.ravel(), by_token, symbols).clip(min=1e-3)
    probabilities = pooled[None] / pooled.sum()
    if aligned:
        counts = np.stack([np.bincount(column, weights, symbols) for column in fit.T])
        ratios = counts[np.arange(fit.shape[1]), validation] / probabilities[0, validation]
        rows = counts[0].sum()
        gains = [np.log((ratios + prior) / (rows + prior)).mean(axis=1) for prior in _PRIOR_ROWS]
        best = int(np.argmax([gain.mean() for gain in gains]))
        if Mean.of(gains[best]).interval()[0] > 0:
            probabilities = (counts + _PRIOR_ROWS[best] * probabilities) / (rows + _PRIOR_ROWS[best])
    return torch.from_numpy(np.log(probabilities)).float()
