"""The guards on a model see as much in half precision as in float32, and take no rounding for a fault."""

import numpy as np
import pytest
import torch
from torch import nn

from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.trials import is_random, looks_ahead, mixes_rows
from tests import tiny

ROWS = np.random.default_rng(0).integers(32, size=(2, 12))


def faint(axis):
    """Adds a little of the mean over later tokens, or over the batch."""
    return lambda model, ids: (logits := model(ids).logits) + 0.05 * logits.mean(axis, keepdim=True)


def noisy(model, ids):
    return (logits := model(ids).logits) + 0.05 * torch.randn_like(logits)


def rounded(model, ids):
    """Exact but for rounding that depends on the whole batch, as in a mixture of experts."""
    logits = model(ids).logits
    offset = (ids.sum() % 7 + 3).to(logits.dtype)
    return logits + offset - offset


def faults(forward, dtype):
    predictor = Predictor(tiny.language_model("gpt_neox").to(dtype), forward, torch.device("cpu"), "model")
    batch = torch.tensor(ROWS)
    found = looks_ahead(predictor, ROWS, 32), mixes_rows(predictor, batch), is_random(predictor, batch)
    assert {each.dtype for each in predictor.model.parameters()} == {dtype}
    return found


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (None, (False, False, False)),
        (rounded, (False, False, False)),
        (faint(1), (True, False, False)),
        (faint(0), (False, True, False)),
        (noisy, (False, False, True)),
    ],
    ids=["sound", "rounding", "later tokens", "other rows", "noise"],
)
def test_a_faint_fault_is_found_in_any_precision(forward, expected, dtype):
    assert faults(forward, dtype) == expected


def test_a_classifier_s_faint_mixing_is_found_in_bfloat16():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).to(torch.bfloat16).eval()
    predictor = Predictor(model, lambda model, x: model(x + 0.05 * x.mean(0)), torch.device("cpu"), "model")
    assert mixes_rows(predictor, torch.randn(2, 4))
