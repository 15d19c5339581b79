"""Published suites, from a stand-in for the hub. Its client reads the settings on import."""

import json
import os
import subprocess
import sys

import pytest

from ontogeny._models.runs.find import find_run, from_base
from ontogeny._models.runs.suites import steps_of_revisions
from tests import tiny
from tests.models.stand_in_hub import NAME, WEIGHTS, Hub

STEPS = [2**power for power in range(20)]


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["step0", "step512", "step143000"], [0, 512, 143000]),
        (["step1000-tokens4B", "step20000-tokens84B"], [1000, 20000]),
        (["ckpt_000", "ckpt_001", "ckpt_358"], [0, 1, 358]),
        (["global_step1000", "global_step10000"], [1000, 10000]),
        (["checkpoint-0", "checkpoint-10", "checkpoint-400000"], [0, 10, 400000]),
        (["step-50K-105b", "step-240k-503b"], [50000, 240000]),
        (
            ["stage1-step1000-tokens5B", "stage1-step9000-tokens38B", "stage2-step500-tokens3B"],
            [1000, 9000, 9500],
        ),
        (["stage1-step10", "stage1-step90", "stage2-step95"], [10, 90, 95]),
    ],
)
def test_each_way_of_naming_revisions_is_a_run(names, steps):
    found = steps_of_revisions(["main", "v1.0", "fix-steps", *reversed(names)])
    assert found == (dict(zip(steps, names, strict=True)), []) and list(found[0]) == steps


def test_of_variants_that_ran_side_by_side_one_is_taken():
    names = ["stage1-step9", *(f"stage2-ingredient{each}-step{step}" for each in (1, 2) for step in (1, 2))]
    assert steps_of_revisions(names) == ({9: names[0], 10: names[1], 11: names[2]}, [names[3]])


def test_a_fine_tune_of_a_suite_starts_from_main(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "ontogeny._models.runs.hub._commits", lambda name: ({"step1": "a", "step2": "b"}, "offline")
    )
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, revision, **_: tmp_path / revision)
    assert from_base(find_run(tiny.language_model()), find_run(NAME)).base.resolve() == tmp_path / "main"


@pytest.fixture
def hub(tmp_path):
    revisions = {}
    for seed, name in enumerate(["main", *(f"stage1-step{step}-tokens1B" for step in STEPS)]):
        for part in (tiny.language_model(seed=seed), tiny.tokenizer()):
            part.save_pretrained(tmp_path / "saved")
        revisions[name] = {file.name: file.read_bytes() for file in (tmp_path / "saved").iterdir()}
    (tmp_path / "test.txt").write_text(tiny.TEXT[:3000])
    with Hub(revisions, tags=list(revisions)[10:]) as server:
        yield server
        server.shutdown()


def started(hub, folder, run=NAME, out="out", **settings):
    own = {"HF_ENDPOINT": hub.address, "HF_HOME": str(folder / "home"), "NO_PROXY": "127.0.0.1"} | settings
    others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    command = f"-m ontogeny profile {run} --test test.txt --only trust --length 16 --json --out {out}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *command.split()], cwd=folder, env=others | own, **pipes)


def finished(process):
    printed, progress = process.communicate()
    assert process.returncode == 0, progress
    return json.loads(printed), " ".join(progress.split())


@pytest.mark.long
def test_a_suite_streams_through_the_disk_and_survives_a_kill_and_the_network(hub, tmp_path):
    names, on_disk, process = list(hub.revisions)[1:], [], None

    def before_download(revision):
        on_disk.append(1 + len(list((tmp_path / "home").rglob(WEIGHTS))))
        if revision == names[12] and revision not in hub.downloads:
            process.kill()

    hub.before_download = before_download
    hub.busy.update({"/refs": 2, WEIGHTS: 1})
    hub.broken[names[3]] = 1
    process = started(hub, tmp_path)
    assert "up to 20 revisions of" in process.communicate()[1] and process.returncode != 0
    assert not +hub.busy and hub.downloads.count(names[3]) == 2
    before = len(hub.downloads)
    report, _ = finished(started(hub, tmp_path))
    checkpoints = report["runs"][0]["checkpoints"]
    assert [(each["step"], each["status"]) for each in checkpoints] == [(step, "ok") for step in STEPS]
    assert len({each["test_loss"] for each in checkpoints}) == 20
    # The kill came while the revision before was being scored.
    assert hub.downloads[before:] in (names[11:], names[12:]) and max(on_disk) == 3
    assert len(list((tmp_path / "home").rglob(WEIGHTS))) == 1

    offline, _ = finished(started(hub, tmp_path, HF_HUB_OFFLINE="1"))
    assert offline["runs"] == report["runs"] and "revisions_unlisted" in [
        e["code"] for e in offline["warnings"]
    ]

    one, _ = finished(started(hub, tmp_path, f"{NAME}@{names[5]}", "one"))
    assert one["runs"][0]["checkpoints"] == [checkpoints[5]]

    anew, told = finished(started(hub, tmp_path, out="elsewhere/anew", HF_HUB_OFFLINE="1"))
    assert [e["step"] for e in anew["runs"][0]["checkpoints"] if e["status"] == "ok"] == [STEPS[0], STEPS[5]]
    assert f"{names[7]} is left out" in told and "not in the hub's cache" in told
