"""Training on dominoes: a simple half above a complex half, whose class is the label."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ontogeny._models.saving.recorder import Recorder
from ontogeny._research.lab.images import Images
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.progress import Advance

Top = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""Draws a simple half for each of these classes."""


def patterns(classes: int, shape: tuple[int, ...], rng: np.random.Generator) -> Top:
    """A fixed ±1 pattern for each class, with a little noise."""
    fixed = rng.choice([-1.0, 1.0], (classes, *shape))
    return lambda y, rng: (fixed[y] + 0.1 * rng.normal(size=(len(y), *shape))).astype(np.float32)


def pictures(images: Images) -> Top:
    order, counts = np.argsort(images.y, kind="stable"), np.bincount(images.y)
    starts = counts.cumsum() - counts
    return lambda labels, rng: images.x[order[starts[labels] + rng.integers(counts[labels])]]


def dominoes(
    top: Top, bottom: Images, rng: np.random.Generator, *, agree: bool
) -> tuple[np.ndarray, np.ndarray]:
    tops = top(bottom.y if agree else rng.permutation(bottom.y), rng)
    return np.concatenate([tops, bottom.x], axis=2), bottom.y


def perceptron(inputs: int, classes: int, layers: int, *, normalised: bool) -> nn.Module:
    blocks: list[nn.Module] = [nn.Flatten()]
    for sizes in pairwise([inputs, *[32] * layers]):
        blocks += [nn.Linear(*sizes), *[nn.BatchNorm1d(32)] * normalised, nn.ReLU()]
    return nn.Sequential(*blocks, nn.Linear(32, classes))


def resnet18(classes: int) -> nn.Module:
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(
        depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=classes
    )
    return ResNetForImageClassification(config)


@dataclass(frozen=True)
class Recipe:
    """Nesterov SGD, a warm-up over the first eighth, linear decay, and weight decay on everything."""

    steps: int
    batch: int
    decay: float
    rate: float = 0.05
    start: float = 1.0
    """A factor on the initial weights."""

    def record(
        self,
        build: Callable[[], nn.Module],
        data: tuple[np.ndarray, np.ndarray],
        folder: Path,
        seed: int,
        device: torch.device,
        advance: Advance,
    ) -> None:
        x, y = (torch.tensor(each, device=device) for each in data)
        recorder = Recorder(folder, per_doubling=1)
        with private_randomness(seed):
            model = build().to(device)
            for parameter in model.parameters():
                parameter.data *= self.start
            optimiser = torch.optim.SGD(
                model.parameters(), self.rate, momentum=0.9, nesterov=True, weight_decay=self.decay
            )
            for step in range(self.steps):
                recorder.record(model, step)
                ramp = min(8 * (step + 1), (self.steps - step) * 8 / 7)
                optimiser.param_groups[0]["lr"] = self.rate * ramp / self.steps
                rows = torch.randint(len(x), (self.batch,)).to(device)
                output = model(x[rows])
                optimiser.zero_grad()
                nn.functional.cross_entropy(getattr(output, "logits", output), y[rows]).backward()
                optimiser.step()
                advance(1 / self.steps)
        recorder.record(model, self.steps, force=True)
