"""Small runs that a Recorder and a Monitor both follow."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from tests.classifiers import WIDTH, rows

DATA = {"train": rows(96, np.random.default_rng(0)), "test": rows(96, np.random.default_rng(1))}


def network():
    return nn.Sequential(
        nn.Linear(WIDTH, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.ReLU(), nn.Linear(8, 2), nn.Dropout(0.2)
    )


def training(model, steps, start=0):
    """Yields the count of finished updates. Its batches draw on every global random stream."""
    optimiser = torch.optim.SGD(model.parameters(), 0.3)
    x, y = map(torch.tensor, DATA["train"])
    for step in range(start, steps):
        yield step
        chosen = [*random.sample(range(len(x)), 16), *np.random.randint(len(x), size=16)]
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[chosen]), y[chosen]).backward()
        optimiser.step()
    yield steps


def seeded(build=network):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return build()


def follow(model, steps, *watchers, start=0):
    for step in training(model, steps, start):
        for each in watchers:
            (getattr(each, "observe", None) or each.record)(model, step, force=step == steps)
    return model


def steps_of(report):
    return [each.step for each in report.runs[0].checkpoints]


def assert_same_losses(first, second, tolerance=0):
    ours, theirs = (
        np.array([(each.step, each.train_loss, each.test_loss) for each in report.runs[0].checkpoints], float)
        for report in (first, second)
    )
    assert len(set(ours[:, 2])) > 2
    assert ours == pytest.approx(theirs, rel=tolerance, abs=0)
