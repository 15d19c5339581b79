"""The model that training saves at its end, beside the checkpoints."""

import json
import os

import peft
import pytest
import torch

from ontogeny._models.runs.find import find_run, from_base
from tests import tiny
from tests.models.cases import with_notes


@pytest.fixture
def run(tmp_path):
    for step in (10, 20):
        tiny.language_model(seed=step).save_pretrained(tmp_path / f"run/checkpoint-{step}")
    return tmp_path / "run"


def found(folder):
    run, codes, _ = with_notes(find_run, folder)
    codes += [each.code for each in run.notices]
    return (
        [(each.step, each.source.name) for each in run.checkpoints][2:],
        run.final and run.final.step,
        codes,
    )


@pytest.mark.parametrize("place", [".", "final", "final_checkpoint", "last"])
@pytest.mark.parametrize(
    ("state", "step"),
    [
        ({}, 21),
        ({"checkpoint-20": {"global_step": 20, "max_steps": 25}}, 25),
        ({None: {"global_step": 28}}, 28),
    ],
)
def test_it_is_scored_at_its_step_or_else_last(run, place, state, step):
    tiny.language_model(seed=1).save_pretrained(run / place)
    for name, content in state.items():
        (run / (name or place) / "trainer_state.json").write_text(json.dumps(content))
    assert found(run) == ([(step, (run / place).name)], step, [])


@pytest.mark.parametrize("place", [".", "final"])
@pytest.mark.parametrize("step", [10, 20])
def test_one_that_equals_a_checkpoint_is_that_checkpoint(run, place, step):
    tiny.language_model(seed=step).bfloat16().save_pretrained(run / place, max_shard_size="8KB")
    (run / place / "trainer_state.json").write_text(json.dumps({"global_step": 25}))
    assert found(run) == ([], step, [])
    assert from_base(find_run(run / "checkpoint-20"), find_run(run)).base.source.name == f"checkpoint-{step}"


def test_other_saves_without_a_step_are_named_unless_they_are_copies(run):
    tiny.language_model(seed=10).save_pretrained(run / "best")
    assert found(run) == ([], None, [])
    tiny.language_model(seed=1).save_pretrained(run / "best")
    assert found(run) == ([], None, ["step_unknown"])


def test_a_model_from_long_before_the_checkpoints_is_not_final(run):
    tiny.language_model(seed=1).save_pretrained(run)
    os.utime(run / "model.safetensors", (0, 0))
    assert found(run) == ([], None, ["step_unknown"])


def test_a_number_in_the_folder_s_name_is_not_its_step(run):
    tiny.language_model(seed=1).save_pretrained(run)
    assert found(run.rename(run.with_name("run_3"))) == ([(21, "run_3")], 21, [])


@pytest.mark.parametrize("name", ["default", "sql"])
def test_the_final_adapter(tmp_path, name):
    tiny.language_model("gpt_neox").save_pretrained(tmp_path / "base")
    base = type(tiny.language_model("gpt_neox")).from_pretrained(tmp_path / "base")
    model, run = peft.get_peft_model(base, peft.LoraConfig(r=2), adapter_name=name), tmp_path / "run"

    def train():
        for weight in filter(lambda each: each.requires_grad, model.parameters()):
            weight.data += 0.1

    for step in (10, 20):
        train()
        model.save_pretrained(run / f"checkpoint-{step}")
    model.save_pretrained(run)
    assert found(run) == ([], 20, [])
    train()
    model.save_pretrained(run)
    assert found(run) == ([(21, "run" if name == "default" else name)], 21, [])


def test_a_final_state_dict(tmp_path):
    for value, name in enumerate(("step_1.pt", "step_2.pt", "model_final.pt")):
        torch.save({"weight": torch.full((1,), value)}, tmp_path / name)
    assert found(tmp_path) == ([(3, "model_final.pt")], 3, [])
