"""Guesses about a model, each tested by what it implies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from torch import Tensor, nn

from ontogeny._models.batches import Batch, Preprocessing
from ontogeny._models.forward import NonFiniteError, Predictor
from ontogeny._models.reading import Reader
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.notes import assume

_DRAWS = 6
_COMPARED_LOGITS = 256


@contextmanager
def with_noise(model: nn.Module, deviation: float, rng: torch.Generator) -> Iterator[None]:
    """Gaussian noise on every weight, for the block."""
    centres = [(parameter.data, parameter.data.clone()) for parameter in model.parameters()]
    try:
        for parameter, centre in centres:
            parameter.copy_(centre + deviation * torch.randn(centre.shape, generator=rng).to(centre))
        yield
    finally:
        for parameter, centre in centres:
            parameter.copy_(centre)


def gives_probabilities(
    predictor: Predictor, preprocessing: Preprocessing, x: np.ndarray, outputs: np.ndarray
) -> bool:
    """Logits may lie between 0 and 1 by chance. Probabilities stay there whatever the weights."""

    def bounded(values: np.ndarray) -> bool:
        return bool(((values >= 0) & (values <= 1 + 1e-3)).all())

    def stays_bounded(rng: torch.Generator) -> bool:
        with with_noise(predictor.model, 1.0, rng), suppress(NonFiniteError):
            return bounded(Reader().read(predictor, preprocessing, x)["outputs"])
        return True

    sums_to_one = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
    if not bounded(outputs) or not (
        sums_to_one or all(map(stays_bounded, [torch.Generator().manual_seed(0)] * _DRAWS))
    ):
        assume("the model's outputs", "They are logits.", "If not, return logits from --forward.")
        return False
    assumed = (
        f"They are probabilities from a {'softmax' if sums_to_one else 'sigmoid'}, since they stay between 0 "
        "and 1."
    )
    assume("the model's outputs", assumed, "If not, return logits from --forward.")
    return True


def mixes_rows(predictor: Predictor, batch: Batch) -> bool:
    """Whether a row's output changes with the rows on either side of it."""

    def outputs(order: list[int]) -> Tensor:
        with private_randomness(0):
            return predictor.call(
                {name: each[order] for name, each in batch.items()}
                if isinstance(batch, dict)
                else batch[order]
            )

    among_others, among_copies = outputs([1, 0, 1]), outputs([0, 0, 0])
    if not isinstance(among_others, Tensor) or among_others.shape[:1] != (3,):
        return False
    return _differ(among_others[1], among_copies[1])


def is_random(predictor: Predictor, batch: Batch) -> bool:
    """Whether the output changes with the seed."""

    def output(seed: int) -> Tensor:
        with private_randomness(seed):
            return predictor.call(batch)[..., :_COMPARED_LOGITS].clone()

    return _differ(output(0), output(1))


def _differ(first: Tensor, second: Tensor) -> bool:
    """By more than rounding."""
    own, other = (each.float().nan_to_num(neginf=0) for each in (first, second))
    tolerance = max(1e-3, 32 * torch.finfo(first.dtype).eps) if first.is_floating_point() else 0
    return float((own - other).abs().max()) > tolerance * max(1, float(own.abs().max()))
