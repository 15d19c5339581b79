"""Time and peak memory of a whole command, in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np


class Process(NamedTuple):
    seconds: np.ndarray
    """On the clock, and of CPU time."""
    gigabytes: float
    """Of resident memory."""
    printed: str


def run(module, *arguments):
    started, command = time.perf_counter(), [sys.executable, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=printed, stderr=errors).pid, 0)
        seconds = np.array([time.perf_counter() - started, usage.ru_utime + usage.ru_stime])
        printed.seek(0), errors.seek(0)
        assert status == 0, f"{' '.join(command)} failed: {errors.read().decode()[-2000:]}"
        unit = 1 if sys.platform == "darwin" else 1024
        return Process(seconds, usage.ru_maxrss * unit / 1e9, printed.read().decode())


def measured(*arguments):
    """Seconds, and gigabytes of resident memory."""
    process = run("ontogeny", *arguments)
    return process.seconds[0], process.gigabytes


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def timed(function):
    """Seconds on the clock and of CPU time, and the result."""
    started = clocks()
    result = function()
    return clocks() - started, result


def both(figures, form=".2f"):
    return f"{figures[0]:{form}} ({figures[1]:{form}} in CPU time)"


def in_child(function, *arguments):
    """A child starts with its parent's peak memory, so large inputs are not made in the parent."""
    import multiprocessing

    child = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    child.start()
    child.join()
