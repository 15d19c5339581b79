"""Folders that are easily misread as a run."""

import json
import os
import pickle
import tarfile
import warnings
import zipfile
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

from ontogeny import InputError
from tests import tiny
from tests.models.cases import Tied, assert_same_weights, load, steps_in, with_notes

WEIGHTS = {"weight": torch.ones(1)}


def save(folder, stored):
    """Each a second after the one before."""
    for second, (name, values) in enumerate(stored.items()):
        torch.save({"state_dict": WEIGHTS, **values}, folder / name)
        os.utime(folder / name, (second, second))


@pytest.mark.parametrize(
    ("names", "steps", "codes"),
    [
        ("model_3_900 model_3_1000 model_4_1100", [900, 1000, 1100], ["step_in_doubt"]),
        ("checkpoint_1_500 checkpoint_1_1000 checkpoint_2_1500", [500, 1000, 1500], ["step_in_doubt"]),
        ("ckpt_1_85 ckpt_2_91", [1, 2], ["step_in_doubt"]),
        ("epoch_1_batch_200 epoch_2_batch_400", [200, 400], []),
        ("resnet_50_100 resnet_50_20", [20, 100], []),
        ("ckpt_2024_7 ckpt_2024_10", [7, 10], []),
        ("seed1_30 seed1_200", [30, 200], []),
        ("acc_91_ep3 acc_88_ep4", [3, 4], []),
        ("ckpt_2024-05-01_9 ckpt_2024-05-02_10", [9, 10], []),
        ("model-9-loss=0.25 model-10-loss=1e-3", [9, 10], []),
        ("epoch=0-step=10 epoch=1-step=20", [10, 20], []),
    ],
)
def test_the_neighbours_show_which_number_is_the_step(tmp_path, names, steps, codes):
    save(tmp_path, {f"{name}.pt": {} for name in names.split()})
    assert with_notes(steps_in, tmp_path)[:2] == (steps, codes)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("seed1_step100 seed2_step200", "differ in their seed"),
        ("model_fold_1 model_fold_2", "differ in their fold"),
        ("epoch0_step10 epoch0_step20 epoch1_step5", "not of the epoch"),
        ("net_1_20 net_2_10", "ambiguous"),
    ],
)
def test_names_that_are_no_run_are_refused(tmp_path, names, message):
    save(tmp_path, {f"{name}.pt": {} for name in names.split()})
    with pytest.raises(InputError, match=message):
        steps_in(tmp_path)


def launch(*steps, **more):
    return {f"{step}.ckpt": {"epoch": epoch, "global_step": step, **more} for epoch, step in enumerate(steps)}


def test_two_launches_show_in_their_epochs(tmp_path):
    save(tmp_path, launch(10, 20, 30))
    assert with_notes(steps_in, tmp_path) == ([10, 20, 30], [], "")
    save(tmp_path, launch(10, 20, 30) | launch(16, 32, 48))
    with pytest.raises(InputError, match=r"32\.ckpt has a later step than 30\.ckpt.*one run"):
        steps_in(tmp_path)


def test_no_epoch_ends_twice(tmp_path):
    loops = {"fit_loop": {"epoch_loop.batch_progress": {"is_last_batch": True}}}
    save(tmp_path, launch(10, 20, loops=loops) | launch(16, 32, loops=loops))
    with pytest.raises(InputError, match="one run"):
        steps_in(tmp_path)


@pytest.mark.parametrize(
    "more",
    [launch(30, 40), {"last.ckpt": {"global_step": 10}, "last-v1.ckpt": {"global_step": 20}}],
)
def test_what_may_be_a_resumed_run_gets_a_warning(tmp_path, more):
    save(tmp_path, launch(10, 20) | more)
    assert with_notes(steps_in, tmp_path)[1] == ["mixed_runs"]


@pytest.mark.parametrize(("loss", "steps", "codes"), [(2.0, [5, 10, 15], []), (2.5, [5, 10], ["mixed_runs"])])
def test_what_an_earlier_launch_of_the_trainer_left_behind_is_left_out(tmp_path, loss, steps, codes):
    for second, (step, first) in enumerate(((15, loss), (5, 2.0), (10, 2.0))):
        (folder := tmp_path / f"checkpoint-{step}").mkdir()
        torch.save(WEIGHTS, folder / "pytorch_model.bin")
        os.utime(folder / "pytorch_model.bin", (second, second))
        state = {"global_step": step, "epoch": step / 4, "log_history": [{"step": 1, "loss": first}]}
        (folder / "trainer_state.json").write_text(json.dumps(state))
    assert with_notes(steps_in, tmp_path)[:2] == (steps, codes)


@pytest.mark.parametrize("suffix", [".pth.tar", ".tar"])
def test_torch_files_called_tar_are_read_and_archives_are_not(tmp_path, suffix):
    epochs = {"checkpoint-0": 0, "checkpoint-1": 1, "last": 1, "model_best": 0}
    save(tmp_path, {name + suffix: {"epoch": epoch} for name, epoch in epochs.items()})
    with tarfile.open(tmp_path / "code_7.tar", "w") as archive:
        archive.add(tmp_path / f"last{suffix}")
    assert with_notes(steps_in, tmp_path) == ([0, 1], [], "")


def test_without_steps_the_stored_epochs_give_the_order(tmp_path):
    save(tmp_path, {"checkpoint.pth.tar": {"epoch": 9}, "model_best.pth.tar": {"epoch": 4}})
    steps, codes, assumed = with_notes(steps_in, tmp_path)
    assert (steps, codes) == ([4, 9], []) and "epoch" in assumed


def test_values_that_numpy_1_pickled_need_no_flag(tmp_path):
    torch.save({"model": WEIGHTS, "step": np.int64(7), "names": np.array(["a"])}, tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "a.pt", "w") as old:
        assert b"numpy._core" in new.read("new/data.pkl")
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    assert steps_in(tmp_path) == [7]


def save_distributed(content, folder):
    with warnings.catch_warnings(action="ignore"):
        dcp.save(content, checkpoint_id=folder)


@pytest.mark.parametrize(
    "layout", [lambda state: {"model": state}, lambda state: {"app": {"model": state}}, dict]
)
def test_a_distributed_checkpoint_is_read(tmp_path, layout):
    model = Tied()
    rest = {"optimizer": {"state": {"a": torch.ones(2)}}, "rate": Fraction(1, 2), "step": 6}
    save_distributed(layout(model.state_dict()) | rest, tmp_path / "step-5")
    assert steps_in(tmp_path) == [6]
    assert_same_weights(load(tmp_path, build=Tied), model)
    with pytest.raises(InputError, match="--model"):
        load(tmp_path)


def test_a_distributed_checkpoint_s_index_needs_the_flag_for_other_classes(tmp_path):
    save_distributed(WEIGHTS, tmp_path / "step-5")
    (tmp_path / "step-5/.metadata").write_bytes(pickle.dumps(Fraction(1, 2)))
    with pytest.raises(InputError, match=r"fractions\.Fraction.*--allow-pickle"):
        steps_in(tmp_path)


def test_a_cache_inside_the_run_is_no_checkpoint(tmp_path):
    tiny.language_model().save_pretrained(tmp_path / "checkpoint-1")
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores" / f"{'1' * 32}.safetensors").write_bytes(b"")
    assert steps_in(tmp_path) == [1]


def test_lightning_s_folders_around_deepspeed_s_are_checkpoints(tmp_path):
    model = Tied()
    for step in (10, 20):
        (folder := tmp_path / f"epoch={step // 10}-step={step}.ckpt/checkpoint").mkdir(parents=True)
        state = {f"_forward_module.{key}": tensor for key, tensor in model.state_dict().items()}
        torch.save({"module": state, "global_step": step}, folder / "mp_rank_00_model_states.pt")
        torch.save({}, folder / "zero_pp_rank_0_mp_rank_00_optim_states.pt")
    assert steps_in(tmp_path) == [10, 20] and steps_in(folder.parent) == [20]
    assert_same_weights(load(tmp_path, build=Tied), model)


def test_training_state_and_parts_of_a_model_are_no_checkpoints(tmp_path):
    model, folder = tiny.language_model(), tmp_path / "checkpoint-7"
    model.save_pretrained(folder)
    parts = (
        "global_step7/mp_rank_00_model_states.pt",
        "2_Dense/pytorch_model.bin",
        "original/consolidated.00.pth",
    )
    for name in ("training_args.bin", "optimizer.pt", "rng_state_1.pth", "value_head.pt", "extra.pt", *parts):
        (folder / name).parent.mkdir(exist_ok=True)
        torch.save(WEIGHTS, folder / name)
    for place in (tmp_path, folder):
        (place / "settings-1.json").write_text("{}")
        assert with_notes(steps_in, place) == ([7], [], "")
        assert_same_weights(load(place), model)


def test_a_folder_that_only_wraps_one_run_stands_for_it(tmp_path):
    (inner := tmp_path / "version_0" / "checkpoints").mkdir(parents=True)
    (inner.parent / "plots").mkdir()
    save(inner, {"epoch=0-step=10.ckpt": {}, "epoch=1-step=20.ckpt": {}})
    assert steps_in(tmp_path) == steps_in(inner.parent) == [10, 20]
    (tmp_path / "version_1").mkdir()
    with pytest.raises(InputError, match="no checkpoints were found"):
        steps_in(tmp_path)
