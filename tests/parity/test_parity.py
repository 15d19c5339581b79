"""Runs of the real trainers, profiled with default options, get the loss that their trainer logged."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import transformers

import ontogeny

pytest.importorskip("trl")
from tests.parity import corpus, trainers
from tests.parity.trainers import sft

pytestmark = pytest.mark.long

RUNS = {
    "messages": partial(sft, form="messages"),
    "messages in bfloat16": partial(sft, form="messages", bf16=True),
    "assistant only": partial(sft, form="messages", assistant_only_loss=True),
    "sharegpt": partial(sft, form="sharegpt"),
    "prompt and completion": partial(sft, form="pair"),
    "prompt and completion, all tokens": partial(sft, form="pair", completion_only_loss=False),
    "prompt and completion as chats": partial(sft, form="pair of chats"),
    "text": partial(sft, form="text"),
    "bfd": partial(sft, form="messages", packing=True, max_length=128),
    "bfd_split": partial(sft, form="text", packing=True, packing_strategy="bfd_split", max_length=32),
    "wrapped text": partial(sft, form="text", packing=True, packing_strategy="wrapped", max_length=128),
    "wrapped chats": partial(sft, form="messages", packing=True, packing_strategy="wrapped", max_length=128),
    "truncated text": partial(sft, form="text", max_length=32),
    "truncated chats": partial(sft, form="messages", max_length=32),
    "truncated at the start": partial(sft, form="pair", max_length=24, truncation_mode="keep_end"),
    "lora": partial(sft, form="messages", lora=True),
    "Trainer, causal": trainers.causal,
    "Trainer, masked": trainers.masked,
    "Trainer, encoder-decoder": trainers.encoder_decoder,
    "Trainer, classifier": trainers.classifier,
    "Lightning": trainers.with_lightning,
}
TRAINERS_FILES = ("training_args.bin", "trainer_state.json", "metrics.csv")


@pytest.fixture(autouse=True)
def untrained_generators(monkeypatch):
    """Clones play no part in the losses, and would take most of the time."""
    monkeypatch.setattr("ontogeny._research.order.measure.steps_for", lambda tokens, layout: 2)
    monkeypatch.setattr(
        "ontogeny._research.generators.sampling.Sampling.sweeps_for", lambda sampling, generator: 8
    )
    monkeypatch.setattr("ontogeny._research.generators.contrast._SCOUTING_SWEEPS", 1)


def profiled(folder, keywords):
    given = {"run": folder / "run", "train": folder / "train.jsonl", "test": folder / "test.jsonl"} | keywords
    return ontogeny.profile(given.pop("run"), **given, progress=False)


def problems(report):
    return [each for each in report.diagnosis if each.severity == "problem"]


def check_parity(folder, keywords, *, is_random=False):
    report = profiled(folder, keywords)
    (run,) = report.runs
    logged = {step: loss for step, loss in zip(run.logged.steps, run.logged.eval_loss, strict=True) if loss}
    measured = {each.step: each.test_loss for each in run.checkpoints if each.step}
    print(run.setup, logged, measured, sep="\n")
    assert not report.data.real_sampled and measured.keys() == logged.keys()
    low, high = run.trust.interval or run.curves[0].interval[-1]
    # With random masks, both figures have this sampling error.
    assert measured == pytest.approx(
        logged, **{"abs": 2**0.5 * (high - low) / 2} if is_random else {"rel": 0.01}
    )
    assert run.setup.status == "confirmed" and not problems(report)

    for path in (each for name in TRAINERS_FILES for each in folder.rglob(name)):
        path.unlink()
    bare = profiled(folder, keywords)
    print(bare.runs[0].setup)
    assert (bare.runs[0].setup.source, bare.runs[0].setup.status) == ("inferred", "unconfirmed")
    assert not problems(bare)
    assert (
        logged[bare.runs[0].keep.step] <= 1.01 * min(logged.values())
        or bare.runs[0].keep.step in run.keep.ties
    )


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gets_its_trainers_loss(name, tmp_path):
    check_parity(tmp_path, RUNS[name](tmp_path), is_random="masked" in name)


def test_the_trainers_text_field_is_read(tmp_path):
    run = profiled(tmp_path, sft(tmp_path, "body", dataset_text_field="body") | {"only": "trust"}).runs[0]
    assert (run.setup.source, run.setup.status) == ("trainer", "confirmed")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """In another process, since this one keeps the hub switched off."""
    folder, online = tmp_path_factory.mktemp("published"), {**os.environ, "HF_HUB_OFFLINE": "0"}
    fetch = "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], "
    fetch += "allow_patterns=['tokenizer*', 'special_tokens_map.json', 'chat_template*'])"
    done = subprocess.run(
        [sys.executable, "-c", fetch, "HuggingFaceTB/SmolLM2-135M-Instruct", folder], env=online
    )
    if done.returncode:
        pytest.skip("The tokenizer of SmolLM2-135M-Instruct could not be downloaded.")
    return Path(folder)


def test_it_holds_with_a_published_chat_template(published, tmp_path):
    """Its vocabulary is learned anew, since TRL is very slow on a CPU with 49,000 tokens."""
    original = transformers.AutoTokenizer.from_pretrained(published)
    chats = (corpus.FORMS["messages"](*each)["messages"] for each in corpus.exchanges(100, 0))
    texts = [original.apply_chat_template(chat, tokenize=False) for chat in chats]
    tokenizer = original.train_new_from_iterator(texts, 400)
    assert tokenizer.chat_template == original.chat_template and "<|im_start|>" in texts[0]
    check_parity(tmp_path, sft(tmp_path, "messages", tokenizer=tokenizer))
