"""Inside the real trainers, the callbacks take the set-up and the data from the trainer itself."""

import pytest
import torch
import transformers

import ontogeny
from ontogeny.callbacks import LightningMonitor, LightningRecorder, TrainerMonitor, TrainerRecorder

pytest.importorskip("trl")
from tests.parity import trainers

pytestmark = pytest.mark.long


def measured_and_logged(run, logged):
    evaluated = {step: loss for step, loss in zip(logged.steps, logged.eval_loss, strict=True) if loss}
    last = run.checkpoints[-1]
    return last.test_loss, evaluated[last.step]


@pytest.mark.parametrize(
    "train",
    [
        lambda *given, **more: trainers.sft(*given, "messages", packing=True, max_length=128, **more),
        lambda *given, **more: trainers.sft(*given, "pair", **more),
        trainers.causal,
        trainers.classifier,
    ],
    ids=["packed chats", "pairs", "blocks", "classifier"],
)
def test_the_trainers_callbacks_need_no_options(train, tmp_path, recwarn):
    monitor = TrainerMonitor(tmp_path / "live", only="trust", per_doubling=1)
    train(tmp_path, callbacks=[TrainerRecorder(tmp_path / "recorded", per_doubling=1), monitor])
    data = {name: tmp_path / f"{name}.jsonl" for name in ("train", "test")}
    (run,) = ontogeny.profile(tmp_path / "recorded", **data, only="trust", progress=False).runs
    measured, logged = measured_and_logged(run, run.logged)
    assert run.setup.status == "confirmed" and measured == pytest.approx(logged, rel=0.01)
    assert run.setup.source == ("inferred" if train is trainers.causal else "recorded")
    assert not [each for each in recwarn if "Ontogeny" in str(each.message)]
    assert monitor.report().runs[0].checkpoints[-1].test_loss == pytest.approx(logged, rel=0.01)


def test_a_recorded_loss_of_the_scripts_own_contradicts_nothing(tmp_path):
    class Scaled(transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, **more):
            outputs = model(**inputs)
            return (outputs.loss / 10, outputs) if return_outputs else outputs.loss / 10

    trainers.causal(tmp_path, kind=Scaled, callbacks=[TrainerRecorder(tmp_path / "recorded", per_doubling=1)])
    data = {name: tmp_path / f"{name}.jsonl" for name in ("train", "test")}
    for run in ("recorded", "run"):
        report = ontogeny.profile(tmp_path / run, **data, only="trust", progress=False)
        assert report.runs[0].setup.status == "unconfirmed"
        assert all(each.severity != "problem" for each in report.diagnosis)


def test_lightnings_callbacks_need_no_options(tmp_path):
    monitor = LightningMonitor(tmp_path / "live", module="net", only="trust", per_doubling=1)
    given = trainers.with_lightning(
        tmp_path, [LightningRecorder(tmp_path / "recorded", module="net"), monitor]
    )
    del given["run"]
    (run,) = ontogeny.profile(tmp_path / "recorded", **given, only="trust", progress=False).runs
    measured, logged = measured_and_logged(run, run.logged)
    assert run.setup.status == "confirmed" and measured == pytest.approx(logged, rel=1e-4)
    assert monitor.report().runs[0].checkpoints[-1].test_loss == pytest.approx(logged, rel=1e-4)


def test_a_monitor_on_the_trainers_masked_data_changes_nothing(tmp_path):
    for name, callbacks in {
        "plain": [],
        "watched": [TrainerMonitor(tmp_path / "live", only="trust")],
    }.items():
        (tmp_path / name).mkdir()
        trainers.masked(tmp_path / name, callbacks=callbacks, max_steps=4)
    plain, watched = (
        transformers.AutoModelForMaskedLM.from_pretrained(tmp_path / name / "run")
        for name in ("plain", "watched")
    )
    torch.testing.assert_close(plain.state_dict(), watched.state_dict(), rtol=0, atol=0)
    assert len(ontogeny.load(tmp_path / "live").runs[0].checkpoints) == 5
