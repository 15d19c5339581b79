"""How much of an order's contrast lies within the reach of a lower order.

Two fitted generators also differ in how they fit the lower orders. That part of their contrast is
l = log imitation − log lower generator, where the imitation is twin a's lower generator, trained on to match
its upper one. Two predictors of the lower order then stand above the lower anchor:

    the imitation, by         mean of l under twin b's upper generator − mean under its lower one
    the best possible, by     mean of l at the real tokens − mean under twin b's lower generator

The second holds because an order's best predictor has the data's own mean of every function of that order.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from jaxtyping import Float

from ontogeny._research.generators.fitter import Fitted, Fitter
from ontogeny._research.generators.generator import Generator, Trainable
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._tasks.language.queries import Queries


@dataclass(frozen=True)
class LowerReach:
    fitter: Fitter
    queries: Queries
    """Of the probed rows."""
    families: dict[int, list[Fitted]]
    """The twins of each order, unless they can be read from the cache again."""
    known: dict[tuple[int, int], Arrays] = field(default_factory=dict)

    def __call__(self, order: int, lower: int) -> Float[np.ndarray, "rows 2"]:
        if (order, lower) not in self.known:
            key = key_of(self.fitter.key, self.fitter.corpus.held_out, self.queries, order, lower)
            compute = partial(self._measured, order, lower)
            self.known[order, lower] = self.fitter.cache.fetch("controls", key, compute)
        return self.known[order, lower]["reach"]

    def _measured(self, order: int, lower: int) -> Arrays:
        lower_a, lower_b, upper_a, upper_b = (
            each.generator for k in (lower, order) for each in self.families.get(k) or self.fitter.fit(k, 2)
        )
        assert isinstance(lower_a, Trainable) and isinstance(upper_a, Trainable)
        with stage(f"Fitting the control of order {order}", 1) as advance:
            imitation = self.fitter.imitation(lower_a, upper_a, advance)
        return {"reach": self._reach(imitation, lower_a, lower_b, upper_b)}

    @torch.no_grad()
    def _reach(self, *generators: Generator) -> Float[np.ndarray, "rows 2"]:
        fitter, queries, first = self.fitter, self.queries, self.fitter.alphabet.first_token
        rows = fitter.symbols(fitter.corpus.held_out[: len(queries)])
        sites = torch.from_numpy(queries.sites).to(rows.device)
        targets, parts = fitter.symbols(queries.targets) - first, []
        for part in generators[0].batches(len(rows), sites.shape[1]):
            imitation, lower_a, lower_b, upper_b = (
                each.logits(rows[part], sites[part])[..., first:] for each in generators
            )
            move = imitation - lower_a
            move -= (lower_b.softmax(-1) * move).sum(-1, keepdim=True)
            at_real = move.gather(-1, targets[part, :, None])[..., 0]
            parts.append(torch.stack([(upper_b.softmax(-1) * move).sum(-1), at_real], dim=-1))
        return np.einsum("rap,ra->rp", torch.cat(parts).cpu().double().numpy(), queries.weights)
