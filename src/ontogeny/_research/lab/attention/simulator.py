"""Full-batch gradient descent, exactly, without the weights.

Every gradient is Zᵀ times something, for the stacked training patches Z. So a step moves ZW by the Gram
matrix ZZᵀ times that something, and the weights can be recovered from ZW whenever they are wanted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import softplus

from ontogeny._research.lab.attention.networks import Array, Network, Products, Weights

_SMALL = 1 << 15

Watch = Callable[[Products, Float[Tensor, "cells rows"]], object]


@dataclass(frozen=True)
class Outcome:
    products: Products
    steps: Int[Tensor, " cells"]
    loss: Float[Tensor, " cells"]


@dataclass(frozen=True)
class Simulator:
    """The cells differ only by a factor on each patch, so they share all products with the weights."""

    network: Network
    weights: Weights
    samples: Float[Tensor, "rows patches width"]
    labels: Float[Tensor, " rows"]
    factors: Float[Tensor, "cells patches"]

    @cached_property
    def _tokens(self) -> Float[Tensor, "tokens width"]:
        return self.samples.flatten(0, 1)

    @cached_property
    def _reduced(self) -> Weights:
        return self.network.reduced(self.weights)

    @cached_property
    def _start(self) -> tuple[list[Tensor], list[Tensor | None]]:
        """The products without the factors, and the columns in whose terms each is written."""
        products = [self._tokens @ matrix for matrix in self._reduced[:-1]]
        spans = self.network.span(products)
        reduced = [each if span is None else each @ span for each, span in zip(products, spans, strict=True)]
        return reduced, spans

    def _by_token(self, rows: int) -> Float[Tensor, "cells tokens 1"]:
        return self.factors.repeat(1, rows)[..., None]

    @torch.inference_mode()
    def train(self, steps: int, stop_at: float | None = None, watch: Watch | None = None) -> Outcome:
        """A cell leaves the batch once its training loss is below `stop_at`. `watch` sees every state."""
        factors = self._by_token(len(self.labels))
        products: Products = [factors * each for each in self._start[0]]
        gram: Array = factors * (self._tokens @ self._tokens.T) * factors.mT
        labels: Array = self.labels
        head: Array = self._reduced[-1]
        running = torch.arange(len(gram), device=gram.device)
        finals = list(map(torch.empty_like, products))
        outcome = Outcome(finals, torch.zeros_like(running), gram.new_zeros(len(gram)))
        if gram.device.type == "cpu" and products[0].numel() < _SMALL:
            gram, labels, head, *products = (each.numpy() for each in (gram, labels, head, *products))
        for step in range(steps + 1):
            margins, moved = self.network.step(products, gram, labels, head)
            if watch is not None:
                watch(list(map(torch.as_tensor, products)), torch.as_tensor(margins))
            if stop_at is not None or step == steps:
                losses = softplus(-torch.as_tensor(margins), threshold=40).mean(dim=1)
                if (done := ~(losses >= (stop_at or 0)) | (step == steps)).any():
                    outcome.steps[running[done]], outcome.loss[running[done]] = step, losses[done]
                    for final, each in zip(outcome.products, products, strict=True):
                        final[running[done]] = torch.as_tensor(each)[done]
                    if done.all():
                        break
                    going = torch.nonzero(~done)[:, 0].tolist()
                    running, gram, moved = running[going], gram[going], [each[going] for each in moved]
            products = moved
        return outcome

    def changes(self, products: Products) -> Products:
        """ZW − ZW₀ for each product, without the factors. W changes by `inverse` times that."""
        (firsts, spans), factors = self._start, self._by_token(len(self.labels))
        moved = (now / factors - first for now, first in zip(products, firsts, strict=True))
        return [each if span is None else each @ span.T for each, span in zip(moved, spans, strict=True)]

    @cached_property
    def inverse(self) -> Float[Tensor, "width tokens"]:
        """Of Z. Signal patches repeat, so only the first of equal tokens is used."""
        tokens = self._tokens.cpu().double()
        gram = tokens @ tokens.T
        cosines = gram / gram.diagonal().sqrt().outer(gram.diagonal().sqrt())
        distinct = ~(cosines.abs() > 1 - 1e-12).tril(-1).any(dim=1)
        if distinct.sum() > tokens.shape[1] - 2:
            return torch.linalg.pinv(tokens).to(self._tokens)
        inverse, root = torch.zeros_like(tokens.T), torch.linalg.cholesky(gram[distinct][:, distinct])
        inverse[:, distinct] = tokens[distinct].T @ torch.cholesky_inverse(root)
        return inverse.to(self._tokens)

    @torch.inference_mode()
    def outputs(
        self, products: Products, samples: Float[Tensor, "rows patches width"]
    ) -> Float[Tensor, "cells rows"]:
        """Of the trained networks on new samples, which get the same factors."""
        tokens, factors, outputs = samples.flatten(0, 1), self._by_token(len(samples)), []
        reach, firsts = tokens @ self.inverse, [tokens @ matrix for matrix in self._reduced[:-1]]
        for factor, *changes in zip(factors, *self.changes(products), strict=True):
            own = [
                torch.addmm(first, reach, change).mul_(factor)[None]
                for first, change in zip(firsts, changes, strict=True)
            ]
            outputs.append(self.network.reduced_outputs(own, len(samples), self._reduced[-1]))
        return torch.cat(outputs)
