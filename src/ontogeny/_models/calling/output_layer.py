"""A language model's output layer, taken out of its forward pass so that logits can be made in tiles."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from ontogeny._models.calling.forward import EnoughError, Predictor

_PLANTED_RANGE = 200.0


@dataclass(frozen=True)
class OutputLayer:
    predictor: Predictor
    linear: nn.Linear

    @classmethod
    @torch.no_grad()
    def of(cls, predictor: Predictor, inputs: Int[np.ndarray, "rows length"]) -> "OutputLayer | None":
        """The last linear layer to run, if on `inputs` it gives just what the model's own forward gives.

        None for a model that goes on after it, as Cohere does with a scale and Gemma 2 with a soft cap.
        """
        ran: list[tuple[nn.Linear, Any]] = []
        with ExitStack() as hooks:
            for module in predictor.model.modules():
                if isinstance(module, nn.Linear):
                    hooks.enter_context(
                        module.register_forward_hook(lambda layer, given, _: ran.append((layer, given)))
                    )
            own = predictor(inputs)
        if not ran or sum(layer is ran[-1][0] for layer, _ in ran) > 1:
            return None
        linear, given = ran[-1]
        fits = (
            type(linear).forward is nn.Linear.forward
            and "forward" not in vars(linear)  # As in a model that is spread over devices.
            and len(given) == 1
            and (*given[0].shape[:-1], linear.out_features) == own.shape
            and given[0].dtype == linear.weight.dtype
            and torch.equal(F.linear(given[0], linear.weight, linear.bias).to(own), own)
        )
        found = cls(predictor, linear)
        return found if fits and found._has_the_last_word(inputs) else None

    @property
    def name(self) -> str:
        return next(name for name, module in self.predictor.model.named_modules() if module is self.linear)

    def _has_the_last_word(self, inputs: np.ndarray) -> bool:
        """A cap does not show on the small logits of an early checkpoint, so large ones are planted."""
        planted: list[Tensor] = []

        def plant(layer: nn.Module, given: Any, output: Tensor) -> Tensor:
            ramp = torch.linspace(-_PLANTED_RANGE, _PLANTED_RANGE, output.shape[-1]).to(output)
            planted.append(ramp.expand_as(output))
            return planted[0].clone()

        with self.linear.register_forward_hook(plant):
            returned = self.predictor(inputs)
        return torch.equal(returned, planted[0].to(returned))

    def states(self, inputs: Int[np.ndarray, "rows length"]) -> Float[Tensor, "rows length width"]:
        """What the model hands to the layer. The forward pass ends there."""
        handed: list[Tensor] = []

        def stop(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
            handed.append(given[0])
            raise EnoughError

        with self.linear.register_forward_pre_hook(stop), suppress(EnoughError):
            self.predictor(inputs)
        return handed[0]
