import argparse
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontogeny import InputError
from ontogeny._models.runs.find import find_run
from ontogeny._models.runs.names import step_in_name

WEIGHTS = {"weight": torch.ones(1)}
PATTERNS = [
    "checkpoint-{}",
    "step_{}.pt",
    "epoch=3-step={}.ckpt",
    "iter_{:07d}",
    "gpt2_{}.pt",
    "run7-global_step{}",
    "model-{}-loss=0.25.pth",
    "{}.safetensors",
]


def steps(run):
    return [checkpoint.step for checkpoint in run.checkpoints]


@given(st.sampled_from(PATTERNS), st.integers(0, 10**9))
def test_the_step_is_read_from_a_name(pattern, step):
    assert step_in_name(pattern.format(step)) == step


@pytest.mark.parametrize(
    ("name", "step"),
    [("step_20k", 20_000), ("step-1.5k.pt", 1500), ("last.ckpt", None), ("gpt2", None), ("pythia-14m", None)],
)
def test_abbreviated_steps_and_names_without_one(name, step):
    assert step_in_name(name) == step


def test_steps_sort_as_numbers_and_other_files_are_passed_over(tmp_path):
    for name in ("step_100.pt", "step_9.pt", "step_10.pt", "optimizer.pt", "rng_state.pth", "step_11.pt.tmp"):
        torch.save(WEIGHTS, tmp_path / name)
    for name in ("training_args.bin", "train.bin", ".step_12.pt"):
        (tmp_path / name).write_bytes(b"x")
    assert steps(find_run(tmp_path)) == [9, 10, 100]
    assert steps(find_run(tmp_path, steps=[100, 9])) == [9, 100]
    with pytest.raises(InputError, match=r"no checkpoint at step 8.*9, 10, 100"):
        find_run(tmp_path, steps=[8])


def test_the_stored_step_wins_and_last_gives_way_to_its_twin(tmp_path):
    for name, step in {"step_1.pt": 50, "best.pt": np.int64(20), "last.ckpt": 50}.items():
        torch.save({"model": WEIGHTS, "global_step": step, "args": argparse.Namespace(a=1)}, tmp_path / name)
    run = find_run(tmp_path)
    assert [(each.step, each.source.name) for each in run.checkpoints] == [(20, "best.pt"), (50, "step_1.pt")]


@pytest.mark.parametrize("names", [("best.pt", "last.pt"), ("ema_5.pt", "model_5.pt")])
def test_an_ambiguous_order_is_refused(tmp_path, names):
    for name in names:
        torch.save(WEIGHTS, tmp_path / name)
    with pytest.raises(InputError, match="ambiguous"):
        find_run(tmp_path)


def test_a_pickled_class_needs_the_flag(tmp_path):
    torch.save({"model": WEIGHTS, "step": 3, "rate": Fraction(1, 2)}, tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"fractions\.Fraction.*--allow-pickle"):
        find_run(tmp_path)
    assert steps(find_run(tmp_path, allow_pickle=True)) == [3]
