"""Runs of TRL's DPOTrainer and RewardTrainer get the figures that their trainer logged."""

import json
from functools import partial

import pytest

import ontogeny

pytest.importorskip("trl")
from tests.parity.trainers import dpo, reward

pytestmark = pytest.mark.long

# The trainers average the means of their batches, so where pairs are left out, each is a batch.
_ONE_BY_ONE = {"per_device_eval_batch_size": 1}
RUNS = {
    "DPO, chats": partial(dpo, form="preference of chats", beta=0.3),
    "DPO, texts with a LoRA": partial(dpo, form="preference", lora=True),
    "DPO, texts without a prompt": partial(dpo, form="preference without prompt"),
    "DPO, truncated whole chats": partial(
        dpo, form="preference of whole chats", max_length=28, **_ONE_BY_ONE
    ),
    "DPO, truncated at the start": partial(dpo, form="preference", max_length=20, truncation_mode="keep_end"),
    "reward, centred texts": partial(reward, form="preference", center_rewards_coefficient=0.01),
    "reward, chats with margins": partial(
        reward, form="preference of whole chats", max_length=44, **_ONE_BY_ONE
    ),
}
LOGGED = {
    "preference": {
        "accuracy": "rewards/accuracies",
        "margin": "rewards/margins",
        "chosen": "logps/chosen",
        "rejected": "logps/rejected",
    },
    "reward-model": {"accuracy": "accuracy", "margin": "margin"},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gets_its_trainers_figures(name, tmp_path):
    data = {side: tmp_path / f"{side}.jsonl" for side in ("train", "test")}
    report = ontogeny.profile(tmp_path / "run", **RUNS[name](tmp_path), **data, progress=False)
    (run,) = report.runs
    state = json.loads((tmp_path / "run" / "checkpoint-20" / "trainer_state.json").read_text())
    logged = {each["step"]: each for each in state["log_history"] if "eval_loss" in each}
    assert report.task == ("preference" if "DPO" in name else "reward-model") and len(logged) == 2
    for step, entry in logged.items():
        at = [each.step for each in run.checkpoints].index(step)
        measured = {key: getattr(run.preference, own)[at] for own, key in LOGGED[report.task].items()}
        measured["loss"] = run.checkpoints[at].test_loss
        print(name, step, {key: (value, entry[f"eval_{key}"]) for key, value in measured.items()})
        assert measured == pytest.approx({key: entry[f"eval_{key}"] for key in measured}, rel=0.01)
    assert (run.setup.source, run.setup.status) == ("trainer", "confirmed")
    assert not [each for each in report.diagnosis if each.severity == "problem"]
