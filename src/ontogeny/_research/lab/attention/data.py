"""Samples of patches: signals, large noise and small noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True)
class Patches:
    """The two signals lie along the first two axes, and all noise is orthogonal to them."""

    count: int = 16
    width: int = 1024
    noise: float = 0.2
    large_noise: float = 4.0
    signals: int = 1
    large: int = 1
    flipped: float = 0.0
    """Of the training labels."""
    xor: bool = False
    """Whether each signal comes with either sign, so that no linear function tells the classes apart."""

    def snr(self, strength: float) -> float:
        return strength / (self.noise * self.width**0.5)

    def draw(
        self, rows: int, rng: torch.Generator, dtype: torch.dtype, *, training: bool
    ) -> tuple[Float[Tensor, "rows patches width"], Float[Tensor, " rows"]]:
        """Samples with signals of length 1, and their labels. Half of the rows are of each class."""
        classes, index = torch.arange(rows) % 2, torch.arange(rows)
        deviations = torch.full((self.count, 1), self.noise, dtype=dtype)
        deviations[: self.signals], deviations[self.signals : self.signals + self.large] = 0, self.large_noise
        samples = torch.randn(rows, self.count, self.width, generator=rng, dtype=dtype) * deviations
        samples[..., :2] = 0
        samples[index, : self.signals, classes] = (1 - 2 * (index // 2 % 2) * self.xor).to(dtype)[:, None]
        labels = (1 - 2 * classes).to(dtype)
        labels[: round(self.flipped * rows * training)] *= -1
        return samples, labels

    def factors(self, strengths: Sequence[float], dtype: torch.dtype) -> Float[Tensor, "cells patches"]:
        """What each patch is multiplied by, for signals of these lengths."""
        lengths = torch.tensor(strengths, dtype=dtype)[:, None]
        return torch.where(torch.arange(self.count) < self.signals, lengths, 1)
