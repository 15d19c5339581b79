import numpy as np
import pytest
import torch

import ontogeny
from tests import tiny

pytestmark = pytest.mark.usefixtures("hasty")


def own_loss(model, rows):
    with torch.no_grad():
        return float(model(torch.as_tensor(rows), labels=torch.as_tensor(rows)).loss)


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "gemma2"])
def test_test_loss_equals_the_loss_of_transformers(tmp_path, kind, batch_size):
    models = {step: tiny.language_model(kind, seed=step) for step in (1, 2)}
    for step, model in models.items():
        model.save_pretrained(tmp_path / f"checkpoint-{step}")
    train, test = np.split(np.random.default_rng(0).integers(32, size=(220, 12)), [200])
    report = ontogeny.profile(
        tmp_path, train=train, test=test, orders=1, batch_size=batch_size, progress=False
    )
    for checkpoint in report.runs[0].checkpoints:
        assert checkpoint.test_loss == pytest.approx(own_loss(models[checkpoint.step], test), abs=1e-4)


@pytest.mark.parametrize("adds_start", [False, True])
def test_text_follows_the_tokenizer_s_own_convention(tmp_path, adds_start):
    model, tokenizer = tiny.language_model(), tiny.tokenizer(adds_start=adds_start)
    ontogeny.Recorder(tmp_path, tokenizer=tokenizer).record(model, 0)
    width = 32 - adds_start
    test = tiny.TEXT[-10 * width :]
    report = ontogeny.profile(tmp_path, train=[tiny.TEXT[:9000]], test=[test], orders=2, progress=False)
    pieces = [test[start : start + width] for start in range(0, len(test), width)]
    assert report.runs[0].checkpoints[0].test_loss == pytest.approx(
        own_loss(model, tokenizer(pieces).input_ids), abs=1e-4
    )
    assert report.data.samples[0] in pieces
    assert len(report.runs[0].order.clones[1].checks.samples[0]) == width
