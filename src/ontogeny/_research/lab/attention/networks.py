"""Networks that see their patches Z only through products ZW, so that training can follow ZW alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from scipy import special
from torch import Tensor

Weights = list[Tensor]
Array = Any
"""A tensor or a NumPy array, whose calls cost less on tiny ones. `step` uses what the two share."""
Products = list[Array]
"""Each of shape (cells, tokens, any)."""


def uniform(shape: tuple[int, ...], bound: float, rng: torch.Generator, dtype: torch.dtype) -> Tensor:
    return (2 * torch.rand(shape, generator=rng, dtype=dtype) - 1) * bound


def _softmax(logits: Array) -> Array:
    if isinstance(logits, Tensor):
        return logits.softmax(dim=-1)
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _plus_product(base: Array, left: Array, right: Array) -> Array:
    return torch.baddbmm(base, left, right) if isinstance(base, Tensor) else base + left @ right


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    rate: float
    shrink: float = 16

    @abstractmethod
    def start(self, width: int, rng: torch.Generator, dtype: torch.dtype) -> Weights:
        """The last of the weights is fixed."""

    @abstractmethod
    def outputs(
        self, samples: Float[Tensor, "rows patches width"], weights: Weights
    ) -> Float[Tensor, " rows"]:
        """The network as it is defined. Autograd through this is the slow twin of `step`."""

    @abstractmethod
    def reduced(self, weights: Weights) -> Weights:
        """The W of each product that is followed, and then the fixed head."""

    def span(self, products: list[Tensor]) -> list[Tensor | None]:
        """For each product, orthonormal columns that its rows never leave, if that saves work."""
        return [None] * len(products)

    @abstractmethod
    def reduced_outputs(self, products: Products, rows: int, head: Array) -> Array: ...

    @abstractmethod
    def step(self, products: Products, gram: Array, labels: Array, head: Array) -> tuple[Array, Products]:
        """The margins, and the products after one step of gradient descent on the logistic loss."""

    def _pull(self, margins: Array, labels: Array) -> Array:
        """The rate times minus the loss's slope in each output."""
        sigmoid = torch.sigmoid if isinstance(margins, Tensor) else special.expit
        return sigmoid(-margins) * (labels * (self.rate / len(labels)))


@dataclass(frozen=True, kw_only=True)
class Attention(Network):
    """f(X) = mean over rows of softmax(X W_Q W_Kᵀ Xᵀ) X W_V w_O. The weights are W_Q, W_K, W_V and w_O."""

    rate: float = 0.1
    key_width: int = 512
    value_width: int = 512
    relu: bool = False
    """Whether a ReLU stands before w_O."""
    flat: bool = False
    """Whether W_Q and W_K are 0, where they stay."""

    def start(self, width: int, rng: torch.Generator, dtype: torch.dtype) -> Weights:
        bound, keys = 1 / (self.shrink * width**0.5), 1 if self.flat else self.key_width
        queries_and_keys = [uniform((width, keys), bound * (not self.flat), rng, dtype) for _ in range(2)]
        values = uniform((width, self.value_width), bound, rng, dtype)
        return [*queries_and_keys, values, uniform((self.value_width,), self.value_width**-0.5, rng, dtype)]

    def outputs(self, samples: Tensor, weights: Weights) -> Tensor:
        attention = ((samples @ weights[0]) @ (samples @ weights[1]).mT).softmax(dim=-1)
        mixed = attention @ (samples @ weights[2])
        return ((mixed.relu() if self.relu else mixed) @ weights[3]).mean(dim=-1)

    def reduced(self, weights: Weights) -> Weights:
        """Without a ReLU, V matters and moves along w_O alone."""
        if self.relu:
            return weights
        length = weights[3].norm()
        return [*weights[:2], weights[2] @ (weights[3] / length)[:, None], length[None]]

    def span(self, products: list[Tensor]) -> list[Tensor | None]:
        """Q moves within the span of K's rows, and K within that of Q's."""
        if 2.5 * len(products[0]) > products[0].shape[1]:
            return super().span(products)
        both = torch.linalg.qr(torch.cat(products[:2]).T).Q
        return [both, both, None]

    def attention(self, products: Products, rows: int) -> Array:
        """Of shape (cells × rows, patches, patches)."""
        shape = (len(products[0]) * rows, -1, products[0].shape[2])
        return _softmax(products[0].reshape(shape) @ products[1].reshape(shape).mT)

    def reduced_outputs(self, products: Products, rows: int, head: Array) -> Array:
        return self._forward(products, rows, head)[0]

    def _forward(self, products: Products, rows: int, head: Array) -> tuple[Array, ...]:
        """The outputs, the attention, the mixed values, and the outputs' slopes in those."""
        attention = self.attention(products, rows)
        mixed = attention @ products[2].reshape(*attention.shape[:2], -1)
        slopes = ((mixed > 0) | (not self.relu)) * (head / attention.shape[1])
        return (mixed * slopes).reshape(len(products[2]), rows, -1).sum(-1), attention, mixed, slopes

    def step(self, products: Products, gram: Array, labels: Array, head: Array) -> tuple[Array, Products]:
        (queries, keys, values) = products
        (outputs, attention, mixed, slopes) = self._forward(products, len(labels), head)
        margins = outputs * labels
        by_mixed = self._pull(margins, labels).reshape(-1, 1, 1) * slopes
        by_attention = by_mixed @ values.reshape(mixed.shape).mT
        by_logit = attention * (by_attention - (by_mixed * mixed).sum(-1)[..., None])
        # G is symmetric and D has a block for each sample, so G·D costs little. It spares forming dQ and dK.
        blocks = gram.reshape(len(attention), -1, gram.shape[1])
        return margins, [
            _plus_product(queries, (by_logit.mT @ blocks).reshape(gram.shape).mT, keys),
            _plus_product(keys, (by_logit @ blocks).reshape(gram.shape).mT, queries),
            _plus_product(values, gram, (attention.mT @ by_mixed).reshape(values.shape)),
        ]


@dataclass(frozen=True, kw_only=True)
class Convolution(Network):
    """Cao, Chen, Belkin and Gu (2022): f(X) = (1/m) Σ_r Σ_patches [relu(w₊ᵣ·x)^q − relu(w₋ᵣ·x)^q]."""

    power: int
    filters: int = 32

    def start(self, width: int, rng: torch.Generator, dtype: torch.dtype) -> Weights:
        signs = torch.tensor([1, -1], dtype=dtype).repeat_interleave(self.filters) / self.filters
        return [uniform((width, 2 * self.filters), 1 / (self.shrink * width**0.5), rng, dtype), signs]

    def outputs(self, samples: Tensor, weights: Weights) -> Tensor:
        return ((samples @ weights[0]).relu() ** self.power).sum(dim=-2) @ weights[1]

    def reduced(self, weights: Weights) -> Weights:
        return weights

    def reduced_outputs(self, products: Products, rows: int, head: Array) -> Array:
        return (products[0].clip(min=0) ** self.power @ head).reshape(len(products[0]), rows, -1).sum(-1)

    def step(self, products: Products, gram: Array, labels: Array, head: Array) -> tuple[Array, Products]:
        margins = self.reduced_outputs(products, len(labels), head) * labels
        inner = products[0].reshape(*margins.shape, -1, len(head))
        pull = self._pull(margins, labels)[..., None, None]
        change = pull * inner ** (self.power - 1) * (inner > 0) * (self.power * head)
        return margins, [_plus_product(products[0], gram, change.reshape(products[0].shape))]
