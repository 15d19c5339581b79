"""How many threads a process of our own gets, and how they wait. A host program is never touched.

The numeric libraries read these settings once, as they are loaded, so nothing here may import one.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# A thread that spins while it waits takes the core from the thread that it is waiting for.
_ASLEEP_WHEN_IDLE = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ROOT = Path("/")


def thread_settings(processes: int = 1) -> dict[str, str]:
    """The environment for each of so many processes. A lower count that the user has set stays."""
    settings = {name: os.environ.get(name, value) for name, value in _ASLEEP_WHEN_IDLE.items()}
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = max(1, min([allowed, *_quotas()]) // processes)
    if share == (os.cpu_count() or 1):
        return settings
    share = min(share, _count("OMP_NUM_THREADS") or share)
    return settings | {name: str(min(share, _count(name) or share)) for name in _COUNTS}


def _count(name: str) -> int | None:
    value = os.environ.get(name, "").partition(",")[0]
    return int(value) if value.isdecimal() else None


def _quotas() -> Iterator[int]:
    """In cores, of this process's control groups and of those above them. Linux has two layouts."""
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                top, files = "sys/fs/cgroup", ["cpu.max"]
            elif "cpu" in controllers.split(","):
                top, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # Without a limit, the quota is "max" or -1.
                    text = " ".join((_ROOT / top / folder / file).read_text() for file in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield math.ceil(quota / period)
