"""A run that is killed, or finds the disk full, leaves nothing that a rerun could misread."""

import errno
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ontogeny
from tests.cli.run import invoke, refusal

# Forks once for each write, and kills the child when that write is half done.
KILLER = """
import json, os, pathlib, sys
import torch._dynamo, torch.utils.flop_counter, ontogeny._commands.profile.command
import ontogeny._research.generators.fit
ontogeny._research.generators.fit.FEWEST_STEPS = 24
options, write = json.loads(sys.argv[1]), pathlib.Path.write_bytes

for fatal in (0, 1, 1, 2, 3, 4):
    if not os.fork():
        def dying(path, content, writes=iter(range(99))):
            if next(writes) == fatal:
                write(path, content[: len(content) // 2])
                os.kill(os.getpid(), 9)
            return write(path, content)
        pathlib.Path.write_bytes = dying
        ontogeny.profile(**options, progress=False)
        os._exit(0)
    assert os.wait()[1] == 9
"""


@pytest.mark.long
def test_after_kills_in_mid_write_the_rerun_gives_the_undisturbed_report(plain_run, tmp_path):
    options = plain_run | {"out": str(tmp_path / "out")}
    subprocess.run(
        [sys.executable, "-c", KILLER, json.dumps(options)], check=True, cwd=Path(__file__).parents[2]
    )
    assert list(tmp_path.rglob("*.tmp"))
    assert ontogeny.profile(**options, progress=False) == ontogeny.profile(**plain_run, progress=False)
    assert not list(tmp_path.rglob("*.tmp"))
    assert (tmp_path / ".ontogeny_cache" / ".gitignore").read_text() == "*\n"


ORPHANING = """
import os, time
from ontogeny._runtime.jobs import run_jobs, using

def job(parent, advance):
    os.kill(parent, 9)
    time.sleep(100)

with using(2, None):
    run_jobs(job, [os.getpid()])
"""


def test_busy_and_idle_workers_end_with_a_killed_parent():
    # They share its stdout, which is closed only when the last of them has gone.
    assert subprocess.run([sys.executable, "-c", ORPHANING], capture_output=True, timeout=60).returncode == -9


@pytest.mark.long
def test_a_full_disk_is_one_message_and_the_rerun_is_whole(plain_run, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").write_text("mine")
    undisturbed, run, flush = ontogeny.profile(**plain_run, progress=False), plain_run.pop("run"), os.fsync
    with monkeypatch.context() as patch:
        for room in (3, 4, 6):
            writes = iter(range(99))

            def filling(handle, writes=writes, room=room):
                if next(writes) >= room:
                    raise OSError(errno.ENOSPC, "No space left on device")
                flush(handle)

            patch.setattr(os, "fsync", filling)
            result = invoke("profile", run, out=tmp_path / "out", **plain_run)
            assert result.exit_code == 2 and "No space left" in result.stderr.splitlines()[-1]
    assert invoke("profile", run, out=tmp_path / "out", **plain_run).exit_code == 0
    assert ontogeny.load(tmp_path / "out").runs == undisturbed.runs
    assert (tmp_path / "out/thesis.tex").read_text() == "mine"


@pytest.mark.parametrize("named", [False, True])
def test_a_full_cache_disk_costs_only_the_cache(plain_run, tmp_path, monkeypatch, named):
    options = plain_run | {"only": "overfitting", "progress": False}
    undisturbed, write = ontogeny.profile(**options), Path.write_bytes

    def full_in_the_cache(path, content):
        if not path.is_relative_to(tmp_path / "out"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full_in_the_cache)
    report = ontogeny.profile(**options, out=tmp_path / "out", cache=tmp_path / "own" if named else None)
    assert ontogeny.load(tmp_path / "out").runs == undisturbed.runs
    assert [each.code for each in report.warnings].count("not_cached") == 1


def test_input_past_a_limit_is_refused(plain_run, tmp_path):
    (tmp_path / "bomb.txt.gz").write_bytes(gzip.compress(b"a b\n" * (1 << 22)) * 1000)
    (tmp_path / "deep.jsonl").write_text('{"text": ' + "[" * 100_000)
    (tmp_path / "endless.csv").write_text("a," * (1 << 25) + "a")
    for name, message in (
        ("bomb.txt.gz", "decompresses to more"),
        ("deep.jsonl", "line 1"),
        ("endless.csv", "longer than"),
    ):
        assert message in refusal(invoke("clone", tmp_path / name, order=2, out=tmp_path / "out"))
    assert "--orders cannot be" in refusal(
        invoke("profile", plain_run.pop("run"), out=tmp_path / "out", **plain_run | {"orders": "2,9999999"})
    )
