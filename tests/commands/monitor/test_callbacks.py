"""The monitor in real Trainer and Lightning runs."""

import lightning
import pytest
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset

import ontogeny
from ontogeny.callbacks import LightningMonitor, LightningRecorder, TrainerMonitor, TrainerRecorder
from tests import tiny
from tests.classifiers import profiled
from tests.commands.monitor.runs import DATA, assert_same_losses, steps_of
from tests.models.cases import assert_same_weights
from tests.models.test_callbacks import System, by_trainer, network

pytestmark = pytest.mark.filterwarnings("ignore", "error:Ontogeny's monitor")


class Logger(transformers.TrainerCallback):
    def __init__(self):
        self.logged = []

    def on_log(self, args, state, control, logs, **given):
        self.logged += [(state.global_step, *each) for each in logs.items()]

    def series(self, name):
        return [(step, value) for step, logged, value in self.logged if logged == name]


def losses_of(report):
    return [(each.step, each.test_loss) for each in report.runs[0].checkpoints]


@pytest.mark.parametrize("bf16", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_trainer_s_monitor_changes_nothing_and_logs_the_losses_of_profile(bf16, tmp_path):
    (tmp_path / "train.txt").write_text(tiny.TEXT[:8000])
    (tmp_path / "test.txt").write_text(tiny.TEXT[8000:])
    keywords = {name: tmp_path / f"{name}.txt" for name in ("train", "test")}
    keywords |= {"only": "overfitting", "sequences": 16}
    monitor, ours, plain = TrainerMonitor(tmp_path / "out", per_doubling=1, **keywords), Logger(), Logger()
    recorder, arguments = (
        TrainerRecorder(tmp_path / "run", per_doubling=1),
        {"logging_steps": 2, "bf16": bf16},
    )
    assert_same_weights(
        by_trainer(tmp_path / "own", [monitor, ours], **arguments),
        by_trainer(tmp_path / "own", [recorder, plain], **arguments),
    )
    stored = ontogeny.profile(tmp_path / "run", **keywords, progress=False)
    assert_same_losses(ontogeny.load(tmp_path / "out"), stored)
    assert ours.series("ontogeny/test_loss") == losses_of(stored)
    assert ours.series("loss") == plain.series("loss") != []
    assert (tmp_path / "out/report.html").is_file()


def test_lightning_s_monitor_changes_nothing_logs_the_losses_of_profile_and_resumes(tmp_path):
    def fit(epochs, callback, resumed=None):
        torch.manual_seed(0)
        system, loader = (
            System(),
            DataLoader(TensorDataset(*map(torch.tensor, DATA["train"])), 16, shuffle=True),
        )
        trainer = lightning.Trainer(
            max_epochs=epochs,
            accumulate_grad_batches=2,
            accelerator="cpu",
            callbacks=[callback],
            logger=lightning.pytorch.loggers.TensorBoardLogger(tmp_path, "board", 0),
            **dict.fromkeys(("enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False),
        )
        trainer.fit(system, loader, ckpt_path=resumed)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return system

    keywords, clock = DATA | {"only": "overfitting"}, {"module": "model", "per_doubling": 1}
    for epochs, resumed in ((1, None), (2, tmp_path / "1.ckpt")):
        monitor = LightningMonitor(tmp_path / "out", **clock, **keywords)
        recorded = fit(epochs, LightningRecorder(tmp_path / "run", **clock), resumed)
        assert_same_weights(fit(epochs, monitor, resumed), recorded)
    report, stored = ontogeny.load(tmp_path / "out"), profiled(tmp_path / "run", network, **keywords)
    assert steps_of(report) == [0, 1, 2, 3, 4, 6]
    assert_same_losses(report, stored)
    events = EventAccumulator(str(tmp_path / "board/version_0")).Reload().Scalars("ontogeny/test_loss")
    assert {each.step: each.value for each in events} == pytest.approx(dict(losses_of(stored)))
