"""The causal chain generator.

Each link multiplies in one more token, at a strictly later position. With φ_m(j) = E_m[s_j]:

    g_1(j)     = 1
    g_{m+1}(j) = Σ_{δ≥1} A_m[δ] ⊙ g_m(j−δ) ⊙ φ_m(j−δ) + b_m        m = 1 … k−1
    logits(j)  = E_k g_k(j) + h

So the logits are a polynomial of degree k − 1 in the earlier one-hot tokens, at any distance. Nothing
inside may depend on the input in another way: a LayerNorm or a softmax would break that bound. Except
for alignments, the logits also get a term for the phrases just before j, which is of no higher degree.
"""

import copy
from typing import Any, Self

import torch
from jaxtyping import Float
from torch import Tensor

from ontogeny._research.generators.convolution import Convolution, Values
from ontogeny._research.generators.couplings import CoupledRows
from ontogeny._research.generators.generator import Design, Logits, Rows, Sites, all_sites, draw, loss_of
from ontogeny._research.generators.links import Chain, Unfolding
from ontogeny._research.generators.phrase_learner import PhraseLearner
from ontogeny._research.generators.phrases import Phrases
from ontogeny._research.generators.sampled_softmax import MOST_CANDIDATES, softmax_loss

_VECTORS = "phrases.vectors"


class CausalChain(Chain):
    learner: PhraseLearner | None = None

    def __init__(self, design: Design, base: Float[Tensor, "positions symbols"]) -> None:
        # Drawn first, so that from one seed the phrases' head starts alike at every order.
        phrases = Phrases(design, base.shape[1]) if design.rank else None
        super().__init__(design, base)
        self.phrases = phrases

    def parameter_groups(self, decay: float) -> list[dict[str, Any]]:
        heads = [] if self.phrases is None else [self.phrases.head]
        rate = 0.007 if self.symbols <= MOST_CANDIDATES else 0.003
        return [*super().parameter_groups(decay), {"params": heads, "lr": rate, "weight_decay": 1.5 * decay}]

    def begin(self, rows: Rows, batch_rows: int) -> None:
        if self.phrases is not None:
            self.phrases.collect(rows)
            self.learner = PhraseLearner(self.phrases, len(rows) / batch_rows)

    def resume(self) -> None:
        if self.phrases is not None:
            self.phrases.hold(self.phrases.keys, self.phrases.vectors.float())
            self.learner = PhraseLearner(self.phrases, batches_in_pass=None)

    def after_step(self, pace: float) -> None:
        if self.learner is not None:
            self.learner.step(pace)

    def copy_to_average(self) -> Self:
        """Phrase vectors are far too many to average at every step, so the copy shares them."""
        shared = [] if self.phrases is None else [self.phrases.vectors, self.learner]
        return copy.deepcopy(self, {id(each): each for each in shared})

    def stored(self) -> dict[str, Tensor]:
        """Phrase vectors are nearly all of it, and far less certain than half precision."""
        state = super().stored()
        return state | ({} if self.phrases is None else {_VECTORS: self.phrases.vectors.half().cpu()})

    def restore(self, state: dict[str, Tensor]) -> None:
        if self.phrases is not None:
            self.phrases.hold(state["phrases.keys"], state[_VECTORS])
            self.learner = None
        super().restore({name: tensor for name, tensor in state.items() if name != _VECTORS})

    def states(self, rows: Rows) -> Values:
        state = None
        for link in self.links:
            factor = link.gate_in(self.embed(link.embedding, rows))
            summed = Convolution(link.kernel()).of_earlier(factor if state is None else state * factor)
            state = link.gate_out(summed + link.offset)
        assert state is not None
        return state

    def logits(self, rows: Rows, sites: Sites) -> Logits:
        states = self.states(rows).gather(2, sites.expand(self.design.width, -1, -1))
        logits = self._read_out(states, rows, sites)
        if self.couplings is not None:
            logits = logits + self.couplings(rows).take_along_dim(sites[..., None], dim=1)
        return logits * self.scale

    def training_loss(self, rows: Rows, rng: torch.Generator) -> Float[Tensor, ""]:
        if self.couplings is not None:
            return loss_of(self.every_conditional(rows), rows).mean()
        features = self.states(rows).flatten(1).T
        head: Tensor = self.head
        if self.phrases is not None:
            near = self.learner.features(rows) if self.learner else self.phrases(rows, all_sites(rows))
            features, head = _side_by_side(features, near), torch.cat([head, self.phrases.head], dim=1)
        return softmax_loss(features, head, self.base + self.bias, rows, rng)

    def sample(self, count: int, rng: torch.Generator) -> Rows:
        rows = torch.zeros(count, self.length, dtype=torch.long, device=self.base.device)
        unfolding, sites = Unfolding(self, count), all_sites(rows)
        coupled = None if self.couplings is None else CoupledRows(self.couplings, rows)
        for site in range(self.length):
            states = unfolding.states_at(site)
            logits = self._read_out(states[-1], rows, sites[:, site, None])[:, 0]
            rows[:, site] = draw(self.scale * (logits + coupled.logits_at(site) if coupled else logits), rng)
            unfolding.extend(site, rows[:, site], states)
            if coupled:
                coupled.put(site, rows[:, site])
        return rows

    def _read_out(self, states: Values, rows: Rows, sites: Sites) -> Logits:
        logits = torch.addmm(self.bias, states.flatten(1).T, self.head.T)
        if self.phrases is not None:
            learner = self.learner if torch.is_grad_enabled() else None
            near = learner.features(rows) if learner else self.phrases(rows, sites)
            logits.addmm_(near, self.phrases.head.T)
        return logits.view(*sites.shape, -1).add_(self.base_at(sites))


def _side_by_side(states: Tensor, near: Tensor) -> Float[Tensor, "rows*length width+rank"]:
    """States lie in memory by channel, and phrases by site. Only the narrower of them is transposed."""
    if states.shape[1] > near.shape[1]:
        return torch.cat([states.T, near.T]).T
    return torch.cat([states, near], dim=1)
