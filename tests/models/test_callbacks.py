"""The callbacks in real Trainer and Lightning runs, with dropout and shuffling."""

import json
import runpy
import sys
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

import ontogeny
from ontogeny._models.saving.lightning_recorder import LightningRecorder
from ontogeny._models.saving.trainer_recorder import TrainerRecorder
from tests import tiny
from tests.classifiers import profiled, rows
from tests.models.cases import assert_same_weights, load, steps_in

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKENS = np.random.default_rng(0).integers(32, size=(300, 12))


def by_trainer(folder, callbacks, **arguments):
    model, data = tiny.language_model(), [{"input_ids": row, "labels": row} for row in torch.tensor(TOKENS)]
    settings = transformers.TrainingArguments(
        folder,
        max_steps=7,
        gradient_accumulation_steps=2,
        learning_rate=0.01,
        use_cpu=True,
        disable_tqdm=True,
        **arguments,
    )
    collate = transformers.default_data_collator
    transformers.Trainer(
        model, settings, collate, data, data[:100], processing_class=tiny.tokenizer(), callbacks=callbacks
    ).train()
    return model


def test_the_trainer_s_recorder_changes_nothing_and_keeps_step_0(tmp_path):
    recorded = by_trainer(
        tmp_path / "own", [TrainerRecorder(tmp_path / "run")], save_steps=1, save_total_limit=1
    )
    assert_same_weights(recorded, by_trainer(tmp_path / "plain", []))
    assert steps_in(tmp_path / "run") == [0, 1, 2, 3, 4, 6, 7]
    assert_same_weights(load(tmp_path / "run/step-00000000"), tiny.language_model())
    assert_same_weights(load(tmp_path / "run/step-00000007"), recorded)
    assert (tmp_path / "run/step-00000000/tokenizer.json").is_file()


def test_a_logged_loss_that_disagrees_is_a_warning(tmp_path):
    by_trainer(tmp_path, [], eval_strategy="steps", eval_steps=7, save_steps=7)
    options = {"train": TOKENS, "test": TOKENS[:100], "only": "trust", "progress": False}
    assert ontogeny.profile(tmp_path, **options).warnings == ()
    state = tmp_path / "checkpoint-7/trainer_state.json"
    state.write_text(json.dumps({"global_step": 7, "log_history": [{"step": 7, "eval_loss": 6.5}]}))
    assert [each.code for each in ontogeny.profile(tmp_path, **options).warnings] == ["logged_loss_differs"]


def network():
    return nn.Sequential(nn.Linear(6, 8), nn.Dropout(), nn.Linear(8, 2))


class System(lightning.LightningModule):
    def __init__(self, rate=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.model = network()

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self.model(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.rate)


@pytest.mark.filterwarnings("ignore")
def test_lightning_s_recorder_changes_nothing_and_its_own_checkpoints_are_read(tmp_path):
    data = rows(80, np.random.default_rng(0))

    def fit(*callbacks):
        torch.manual_seed(0)
        system, loader = System(), DataLoader(TensorDataset(*map(torch.tensor, data)), 8, shuffle=True)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        keep = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path / f"own{len(callbacks)}", save_top_k=-1, save_last=True
        )
        lightning.Trainer(
            max_epochs=2, accumulate_grad_batches=2, accelerator="cpu", callbacks=[keep, *callbacks], **quiet
        ).fit(system, loader)
        return system

    assert_same_weights(fit(LightningRecorder(tmp_path / "run", module="model")), fit())
    ours, own = (
        profiled(tmp_path / name, network, train=data, test=data, only="trust") for name in ("run", "own0")
    )
    assert [each.step for each in ours.runs[0].checkpoints] == [0, 1, 2, 3, 4, 6, 8, 10]
    assert [each.step for each in own.runs[0].checkpoints] == [5, 10]
    assert own.runs[0].trust.mean == ours.runs[0].trust.mean


def test_scalars_come_back_from_tensorboard(plain_run, tmp_path):
    report = ontogeny.profile(**plain_run, progress=False)
    with SummaryWriter(tmp_path / "board") as writer:
        for step, name, value in report.scalars():
            writer.add_scalar(name, value, step)
    events = EventAccumulator(str(tmp_path / "board")).Reload().Scalars("test_loss")
    assert [each.step for each in events] == [each.step for each in report.runs[0].checkpoints]
    assert [each.value for each in events] == pytest.approx(
        [each.test_loss for each in report.runs[0].checkpoints]
    )


def test_the_nanogpt_example_reads_its_checkpoints_and_token_files(tmp_path, monkeypatch):
    """The stand-in has nanoGPT's interface: without targets, it returns the last position alone."""
    (tmp_path / "model.py").write_text(
        "import types, torch\nGPTConfig = types.SimpleNamespace\n"
        "class GPT(torch.nn.Embedding):\n"
        "    def __init__(self, config): super().__init__(config.vocab_size, config.vocab_size)\n"
        "    def forward(self, ids, targets=None):\n"
        "        logits = super().forward(ids)\n"
        "        return (logits[:, [-1]] if targets is None else logits), None\n"
    )
    (tmp_path / "nanogpt.py").write_text((EXAMPLES / "nanogpt.py").read_text())
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "model", raising=False)
    weight = torch.randn(32, 32)
    torch.save(
        {"model": {"_orig_mod.weight": weight}, "model_args": {"vocab_size": 32}, "iter_num": 250},
        tmp_path / "ckpt.pt",
    )
    TOKENS.astype(np.uint16).tofile(tmp_path / "train.bin")
    options = {"train": tmp_path / "train.bin", "test": tmp_path / "train.bin", "length": 12, "only": "trust"}
    (checkpoint,) = (
        profiled(
            tmp_path / "ckpt.pt",
            f"{tmp_path}/nanogpt.py:build",
            forward=f"{tmp_path}/nanogpt.py:forward",
            **options,
        )
        .runs[0]
        .checkpoints
    )
    expected = nn.functional.cross_entropy(
        weight[TOKENS[:, :-1]].flatten(0, 1), torch.tensor(TOKENS[:, 1:]).flatten()
    )
    assert (checkpoint.step, checkpoint.test_loss) == (250, pytest.approx(expected.item(), abs=1e-5))
    with pytest.raises(ontogeny.InputError, match=r"returned shape \(2, 1, 32\).*--forward"):
        profiled(tmp_path / "ckpt.pt", f"{tmp_path}/nanogpt.py:build", **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("example", ["train_cnn.py", "train_with_lightning.py"])
def test_the_image_examples_make_a_run_that_profiles(example, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    arrays = {"x": rng.integers(256, size=(64, 28, 28), dtype=np.uint8), "y": np.arange(64) % 10}
    np.savez(
        tmp_path / "data.npz",
        **{f"{name}_{part}": each for name, each in arrays.items() for part in ("train", "test")},
    )
    monkeypatch.setattr(
        sys, "argv", [example, str(tmp_path / "data.npz"), str(tmp_path / "run"), "--epochs", "2"]
    )
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    report = profiled(
        tmp_path / "run", f"{EXAMPLES / example}:build", train=tmp_path / "data.npz", only="trust"
    )
    assert [each.step for each in report.runs[0].checkpoints] == [0, 1, 2]


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ontogeny.InputError, match=r"pip install '\.\[dask\]'"):
        ontogeny.lab("in-sample", cluster="tcp://127.0.0.1:1")
