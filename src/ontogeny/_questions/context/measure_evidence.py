"""The evidence for a target: its logit, minus the mean logit under the tokens' frequencies."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from ontogeny._models.calling.forward import LOWEST_LOG_PROBABILITY, NonFiniteError, Predictor
from ontogeny._models.inputs.batches import by_length, padded_by_length
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays
from ontogeny._tasks.language.queries import Queries
from ontogeny._tasks.language.token_scores import answer, output_layer_of

_TOKENS_AT_ONCE = 1 << 11
_LOGITS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Evidence(Measurement):
    """Each row's mean over its targets, for each version of the inputs."""

    queries: Queries
    versions: Int[np.ndarray, "versions rows length"]
    frequencies: Float[np.ndarray, " vocabulary"]
    pads: bool

    @torch.no_grad()
    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        queries, layer = self.queries, output_layer_of(predictor, self.queries, {})
        at_once = _TOKENS_AT_ONCE if layer else min(_TOKENS_AT_ONCE, _LOGITS_AT_ONCE // len(self.frequencies))
        frequencies = torch.tensor(self.frequencies, dtype=torch.float32, device=predictor.device)
        evidence = (
            partial(_from_states, layer.linear, frequencies @ layer.linear.weight.float())
            if layer
            else _from_logits
        )
        found = np.zeros((len(self.versions), *queries.weights.shape))
        for rows in (padded_by_length if self.pads else by_length)(queries.lengths, at_once, None):
            within, asked = np.nonzero(queries.weights[rows])
            targets = torch.tensor(
                queries.targets[rows[within], asked], dtype=torch.long, device=predictor.device
            )
            for own, inputs in zip(found, self.versions, strict=True):
                values = answer(
                    layer.states if layer else predictor, replace(queries[rows], inputs=inputs[rows])
                ).float()
                own[rows[within], asked] = evidence(values, targets, frequencies).cpu()
        if not np.isfinite(found).all():
            raise NonFiniteError
        return {"evidence": (found * queries.weights).sum(axis=2)}


def _from_states(
    layer: nn.Linear, mean_weights: Tensor, states: Tensor, targets: Tensor, frequencies: Tensor
) -> Tensor:
    """This needs no product with the vocabulary. The bias is left out, since no context changes it."""
    return (states * (layer.weight[targets].float() - mean_weights)).sum(dim=1)


def _from_logits(logits: Tensor, targets: Tensor, frequencies: Tensor) -> Tensor:
    logits = logits.maximum(logits.amax(dim=1, keepdim=True) + LOWEST_LOG_PROBABILITY)
    return logits.gather(1, targets[:, None])[:, 0] - logits @ frequencies
