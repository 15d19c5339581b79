"""What a trainer's log adds to the diagnosis."""

import json

import numpy as np
import pytest
import torch

import ontogeny
from ontogeny._checks.instability import Instability
from ontogeny._models.runs.training_log import Trace, TrainingLog
from tests import tiny

STEPS = np.arange(1, 201)
FALLING = 3.5 + 3 * np.exp(-STEPS / 20)


def findings(folder, train_loss=FALLING, eval_loss=(), saved=(200,), rates=()):
    log = [{"step": int(step), "loss": loss} for step, loss in zip(STEPS, train_loss, strict=True)]
    log += [{"step": 20 * at, "eval_loss": loss} for at, loss in enumerate(eval_loss, start=1)]
    log += [{"step": at, "learning_rate": rate} for at, rate in enumerate(rates, start=1)]
    for step in saved:
        tiny.language_model(seed=step).save_pretrained(place := folder / f"checkpoint-{step}")
        (place / "trainer_state.json").write_text(json.dumps({"global_step": step, "log_history": log}))
    # The untrained model beats this baseline, since the reference holds none of its tokens.
    test = np.random.default_rng(0).integers(2, 30, (40, 8))
    report = ontogeny.profile(
        folder, reference=np.tile([0, 1], (4000, 4)), test=test, only="trust", progress=False
    )
    return report, [
        (each.code, each.severity, each.step) for each in report.diagnosis if "log shows" in each.message
    ]


def test_a_healthy_log_is_drawn_and_gives_no_finding(tmp_path):
    report, found = findings(tmp_path, eval_loss=FALLING[19::20])
    assert not found and report.runs[0].logged.train_loss == pytest.approx(FALLING)
    report.save(tmp_path / "out")
    assert (tmp_path / "out" / "figures" / "trainer-log.svg").exists()


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        (FALLING + 2 * (STEPS == 120), ("instability", "caution", 120)),
        (FALLING + 3 * (STEPS >= 120), ("instability", "problem", 120)),
        (np.where(STEPS == 90, np.nan, FALLING), ("instability", "caution", 90)),
        (np.where(STEPS >= 90, np.nan, FALLING), ("instability", "problem", 90)),
    ],
)
def test_a_spike_or_a_nan_between_checkpoints_is_instability(losses, expected, tmp_path):
    ((code, severity, step),) = findings(tmp_path, losses)[1]
    assert (code, severity) == expected[:2] and 0 <= step - expected[2] < 3


@pytest.mark.parametrize(("period", "severity"), [(119, "note"), (200, "caution")])
def test_a_spike_is_a_note_where_the_schedule_restarts(period, severity, tmp_path):
    rates = 1e-3 * (1 - (STEPS - 1) % period / period)
    ((code, found, _),) = findings(tmp_path, FALLING + 2 * (STEPS == 120), rates=rates)[1]
    assert (code, found) == ("instability", severity)


def test_a_rise_before_the_only_checkpoint_is_overfitting(tmp_path):
    rising = [5, 4.2, 4, 4.1, 4.2, 4.4, 4.5, 4.7, 4.8, 5]
    assert findings(tmp_path / "a", eval_loss=rising)[1] == [("overfitting", "problem", 60)]
    assert not findings(tmp_path / "b", eval_loss=rising, saved=(60, 200))[1]


@pytest.mark.parametrize("batch", [1, 8, 64])
@pytest.mark.parametrize("floor", [0.01, 0.3, 2.0])
def test_the_noise_of_small_batches_is_no_spike(batch, floor):
    rng, steps = np.random.default_rng(0), np.arange(1000)
    level = floor + 1.5 * np.exp(-steps / 80)
    # A classifier's loss on one row is nearly 0, or else large.
    logs = (
        level * rng.gamma(batch * np.minimum(level, 1) / 2) / (batch * np.minimum(level, 1) / 2)
        for _ in range(40)
    )
    assert sum(Instability().spike_in(Trace(steps, each)) is not None for each in logs) <= 2


def test_lightnings_log_is_dated_by_finished_updates(tmp_path):
    (tmp_path / "metrics.csv").write_text(
        "epoch,step,train_loss,val_loss,lr-Adam\n0,9,2.5,,0.1\n0,9,,2.25,\n"
    )
    log = TrainingLog.of_lightning(tmp_path / "metrics.csv")
    assert (log.train_loss.at(10), log.eval_loss.at(10), log.learning_rate.at(10)) == (2.5, 2.25, 0.1)


def test_a_long_log_is_thinned_but_keeps_its_spike():
    losses = torch.ones(20_000).index_fill(0, torch.tensor(12_345), 9).tolist()
    logged = TrainingLog.of({"step": step, "loss": loss} for step, loss in enumerate(losses)).reported()
    assert len(logged.steps) == 1000 and logged.train_loss[logged.steps.index(12_345)] == 9
