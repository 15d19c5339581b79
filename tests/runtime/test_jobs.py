"""Processes and a real Dask cluster on loopback give what one process gives."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import ontogeny
from ontogeny._runtime.cache import Cache
from ontogeny._runtime.jobs import run_cached, run_jobs, using
from tests.cli.run import invoke, refusal

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process of its own. A worker that dies stays dead."""
    shared = ["--scheduler-file", tmp_path / "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
    scheduler = ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        "worker",
        "--nthreads",
        "1",
        "--no-nanny",
        "--local-directory",
        tmp_path,
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with ExitStack() as stack:
        for role in (scheduler, worker, worker):
            process = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *role, *shared], cwd=ROOT, stderr=subprocess.DEVNULL
                )
            )
            stack.callback(process.kill)
        with Client(scheduler_file=str(shared[1]), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client.scheduler.address


@pytest.mark.long
def test_every_place_gives_the_same_findings_and_a_killed_worker_loses_nothing(plain_run, cluster, tmp_path):
    serial = ontogeny.profile(**plain_run, progress=False).to_dict()
    assert ontogeny.profile(**plain_run, workers=2, progress=False).to_dict() == serial
    assert ontogeny.profile(**plain_run, cluster=cluster, progress=False).to_dict() == serial

    with Path(plain_run["model"].removesuffix(":build")).open("a") as source:
        source.write(
            "\nimport os\n\ndef fatal():\n"
            f"    if os.getpid() != {os.getpid()} and not os.path.exists({str(tmp_path / 'killed')!r}):\n"
            f"        os.mkdir({str(tmp_path / 'killed')!r})\n"
            "        os.kill(os.getpid(), 9)\n"
            "    return build()\n"
        )
    plain_run["model"] = plain_run["model"].replace(":build", ":fatal")
    assert ontogeny.profile(**plain_run, cluster=cluster, progress=False).to_dict() == serial
    assert (tmp_path / "killed").exists()


def test_an_unreachable_scheduler_gets_one_message(plain_run, tmp_path, monkeypatch):
    monkeypatch.setattr("ontogeny._runtime.jobs._SECONDS_TO_CONNECT", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = invoke("profile", plain_run.pop("run"), cluster=address, out=tmp_path / "out", **plain_run)
    assert "no Dask scheduler answers here" in refusal(result)


def test_jobs_run_in_other_processes_and_what_finished_before_a_failure_is_kept(tmp_path):
    def job(item, advance):
        if item == 3:
            time.sleep(1)
            raise ontogeny.InputError("it failed.", "Mend it.", "here")
        return {"process": np.array(os.getpid())}

    cache = Cache(tmp_path)
    with using(2, None):
        assert run_jobs(lambda item, advance: item**2, range(5)) == [0, 1, 4, 9, 16]
        with pytest.raises(ontogeny.InputError, match="here: it failed"):
            run_cached(job, range(4), list("abcd"), cache, "kind", lambda amount: None)
    assert cache.get("kind", "a")["process"] != os.getpid() and cache.get("kind", "d") is None
