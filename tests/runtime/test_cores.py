import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

import ontogeny
from ontogeny._runtime import cores


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Of 64 cores, with nothing set. Returns a function that writes its system files."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(cores, "_ROOT", tmp_path)

    def write(groups, files):
        for name, text in {
            "proc/self/cgroup": groups,
            **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    "groups, files, threads",
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, "2"),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, "3"),
        (
            "3:cpu,cpuacct:/docker/a\n2:cpuset:/",
            {"cpu/cpu.cfs_quota_us": 50, "cpu/cpu.cfs_period_us": 100},
            "1",
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, None),
    ],
)
def test_a_quota_limits_the_threads(groups, files, threads, machine):
    machine(groups, files)
    assert cores.thread_settings().get("OMP_NUM_THREADS") == threads


def test_workers_divide_the_allowed_cores_and_the_users_settings_stay(machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8))
    assert [cores.thread_settings(count)["MKL_NUM_THREADS"] for count in (1, 2, 9)] == ["8", "4", "1"]
    os.environ.update(OMP_NUM_THREADS="3", OMP_WAIT_POLICY="ACTIVE")
    own = cores.thread_settings(2)
    assert (own["OMP_NUM_THREADS"], own["MKL_NUM_THREADS"], own["OMP_WAIT_POLICY"]) == ("3", "3", "ACTIVE")


def test_the_command_sets_how_threads_wait_before_a_library_reads_it(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    script = (
        "import os, sys, ontogeny._cli as cli\n"
        "cli.app = lambda **_: print(os.environ['OMP_WAIT_POLICY'], 'numpy' in sys.modules)\n"
        "cli.main()"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["PASSIVE", "False"]


def test_a_host_program_keeps_its_threads_environment_and_random_streams(plain_run):
    def settings():
        pools = {each["filepath"]: each["num_threads"] for each in threadpool_info()}
        streams = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return pools, [torch.get_num_threads(), streams, torch.is_grad_enabled(), torch.get_default_dtype()]

    own = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        environment, (pools, before) = dict(os.environ), settings()
        ontogeny.profile(**plain_run, progress=False)
        assert pools.items() <= settings()[0].items() and settings()[1] == before
    finally:
        torch.set_num_threads(own)
    # torch and scikit-learn add names of their own as they are imported.
    assert environment.items() <= os.environ.items()
    assert not [name for name in os.environ.keys() - environment.keys() if "THREAD" in name or "OMP_" in name]
