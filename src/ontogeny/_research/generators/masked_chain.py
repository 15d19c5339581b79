"""The masked chain generator.

With the causal chain's g, a row's log-weight is Σ_j [h(s_j) + g_k(j) · φ_k(j)], which is multilinear of
order k. A backward pass gives every site's exact conditional at once, with no mask token:

    r_k(j)    = 1
    r_m(j)    = Σ_{δ≥1} A_m[δ] ⊙ r_{m+1}(j+δ) ⊙ φ_{m+1}(j+δ)
    logits(j) = h + Σ_m E_m (g_m(j) ⊙ r_m(j))

The conditionals belong to one joint law, so Gibbs sampling is exact. In a sweep from left to right, r
stays valid and g is extended on the way: a whole sweep costs about two passes.
"""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ontogeny._research.generators.convolution import Convolution, Values
from ontogeny._research.generators.couplings import CoupledRows
from ontogeny._research.generators.generator import (
    Logits,
    Rows,
    Sites,
    all_sites,
    draw_with_loss,
    hidden_at,
    loss_of,
)
from ontogeny._research.generators.links import Chain, Unfolding
from ontogeny._research.generators.sampled_softmax import softmax_loss

Hidden = Bool[Tensor, "rows length"] | None


class MaskedChain(Chain):
    def logits(self, rows: Rows, sites: Sites) -> Logits:
        return self._logits(rows, sites, hidden_at(rows, sites))

    def every_conditional(self, rows: Rows) -> Logits:
        return self._logits(rows, all_sites(rows), None)

    def training_loss(self, rows: Rows, rng: torch.Generator) -> Float[Tensor, ""]:
        """The negative pseudo-likelihood."""
        if self.couplings is not None:
            return loss_of(self.every_conditional(rows), rows).mean()
        features = self._features(rows, None).flatten(1).T
        return softmax_loss(features, self._tables(), self.base + self.bias, rows, rng)

    def log_weight(self, rows: Rows) -> Float[Tensor, " rows"]:
        """The row's log-probability, up to a constant."""
        factors = self._factors(rows, None)
        last = self._forward(factors, self._convolutions())[-1]
        fields = (self.base + self.bias).expand(self.length, -1).gather(1, rows.T).sum(0)
        coupled = 0 if self.couplings is None else self.couplings.log_weight(rows)
        return self.scale * (fields + (last * factors[-1]).sum((0, 2)) + coupled)

    def sweep(
        self, rows: Rows, sharpness: Float[Tensor, "rows 1"], rng: torch.Generator
    ) -> Float[Tensor, " rows"]:
        later = self._backward(self._factors_by_site(rows), self._convolutions())
        unfolding, tables = Unfolding(self, len(rows)), self._tables().T.contiguous()
        fields, scale = (self.base + self.bias).expand(self.length, -1), self.scale * sharpness
        coupled = None if self.couplings is None else CoupledRows(self.couplings, rows)
        total = self.base.new_zeros(len(rows))
        for site in range(self.length):
            states = unfolding.states_at(site)
            features = _products([state[..., 0] for state in states], [r[..., site] for r in later])
            field = fields[site] + coupled.logits_at(site) if coupled else fields[site]
            logits = torch.addmm(field, features.T, tables)
            rows[:, site], loss = draw_with_loss(logits.mul_(scale), rng)
            total += loss
            unfolding.extend(site, rows[:, site], states)
            if coupled:
                coupled.put(site, rows[:, site])
        return total / self.length

    def _logits(self, rows: Rows, sites: Sites, hidden: Hidden) -> Logits:
        features = self._features(rows, hidden)
        features = features.gather(2, sites.expand(len(features), -1, -1))
        logits = torch.addmm(self.bias, features.flatten(1).T, self._tables().T).view(*sites.shape, -1)
        if self.couplings is not None:
            logits = logits + self.couplings(rows, hidden).take_along_dim(sites[..., None], dim=1)
        return (logits + self.base_at(sites)) * self.scale

    def _tables(self) -> Float[Tensor, "symbols order*width"]:
        return torch.cat([*(link.embedding for link in self.links), self.head], dim=1)

    def _features(self, rows: Rows, hidden: Hidden) -> Float[Tensor, "order*width rows length"]:
        factors, convolutions = self._factors(rows, hidden), self._convolutions()
        return _products(self._forward(factors, convolutions), self._backward(factors, convolutions))

    def _convolutions(self) -> list[Convolution]:
        return [Convolution(link.kernel()) for link in self.links]

    def _factors(self, rows: Rows, hidden: Hidden) -> list[Values]:
        """φ_1 to φ_k."""
        gated = (link.gate_in(self.embed(link.embedding, rows, hidden)) for link in self.links)
        return [*gated, self.embed(self.head, rows, hidden)]

    def _factors_by_site(self, rows: Rows) -> list[Values]:
        """The same, laid out so that the values of one site lie together in memory."""
        symbols = rows.T.flatten()

        def embedded(table: Tensor) -> Values:
            return table.T.contiguous().index_select(1, symbols).view(-1, *rows.T.shape).mT

        return [*(link.gate_in(embedded(link.embedding)) for link in self.links), embedded(self.head)]

    def _forward(self, factors: list[Values], convolutions: list[Convolution]) -> list[Values]:
        """g_2 to g_k."""
        states: list[Values] = []
        for link, factor, convolution in zip(self.links, factors[:-1], convolutions, strict=True):
            summed = convolution.of_earlier(states[-1] * factor if states else factor)
            states.append(link.gate_out(summed + link.offset))
        return states

    def _backward(self, factors: list[Values], convolutions: list[Convolution]) -> list[Values]:
        """r_1 to r_{k−1}, each with the gate of its own factor."""
        later, carried = [], factors[-1]
        for index in reversed(range(len(self.links))):
            link = self.links[index]
            summed = convolutions[index].of_later(link.gate_out(carried))
            later.append(link.gate_in(summed))
            if index:
                carried = summed * factors[index]
        return later[::-1]


def _products(earlier: list[Tensor], later: list[Tensor]) -> Tensor:
    """g_m ⊙ r_m for every m, one below the other. g_1 and r_k are 1."""
    inner = (g * r for g, r in zip(earlier[:-1], later[1:], strict=True))
    return torch.cat([later[0], *inner, earlier[-1]])
