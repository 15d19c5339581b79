"""Whole commands beside one busy process: the default threads against one thread, and against spinning ones.

python -m benchmarks.threads [clone|profile|head ..] [--alone] [--spinning]

The target is 1.3 times the one-thread time at most. `--alone` leaves the busy process out, which shows what
sleeping costs on an idle machine. `--spinning` adds the libraries' own way to wait, which can take long.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.commands import in_child, measured

COMMANDS = {
    "clone": "clone ids.npy --order 2 --sequences 200 --fit-tokens 100000",
    "profile": "profile run --model lm.py:build --train ids.npy --test held.npy --only trust,overfitting",
    "head": "head rows.npz",
}
SETTINGS = {
    "one thread": {"OMP_NUM_THREADS": "1"},
    "default": {},
    # The defaults of GNU OpenMP and of OpenBLAS.
    "spinning": {"GOMP_SPINCOUNT": "300000", "OPENBLAS_THREAD_TIMEOUT": "26"},
}
_MODEL = """
from torch import nn

def build():
    blocks = [nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 128), nn.GELU()) for _ in range(8)]
    return nn.Sequential(nn.Embedding(200, 128), *blocks, nn.Linear(128, 200))
"""


def write_inputs(folder):
    import ontogeny

    rng, names = np.random.default_rng(0), {}
    for name, rows in (("ids", 4000), ("held", 1000)):
        np.save(folder / name, rng.integers(9, size=(rows, 32)).cumsum(axis=1) % 200)
    y = np.arange(3000) % 10
    np.savez(folder / "rows", x=rng.normal(size=(10, 256))[y] + 6 * rng.normal(size=(3000, 256)), y=y)
    (folder / "lm.py").write_text(_MODEL)
    exec(_MODEL, names)
    for step in range(6):
        ontogeny.Recorder(folder / "run").record(names["build"](), step, force=True)


def seconds(command, settings):
    """Each call has a new folder, and so an empty cache."""
    own = {name: value for name, value in os.environ.items() if "THREAD" not in name and "OMP_" not in name}
    with tempfile.TemporaryDirectory() as out, patch.dict(os.environ, own | settings, clear=True):
        return measured(*command.split(), "--out", out)[0]


def main():
    settings = [name for name in SETTINGS if name != "spinning" or "--spinning" in sys.argv]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        in_child(write_inputs, folder)
        stack.enter_context(chdir(folder))
        if "--alone" not in sys.argv:
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        print(f"| Seconds, and ratio | {' | '.join(settings)} |\n{'|---' * (1 + len(settings))}|")
        for name in [each for each in COMMANDS if each in sys.argv] or COMMANDS:
            times = [seconds(COMMANDS[name], SETTINGS[each]) for each in settings]
            print(
                f"| {name} | {' | '.join(f'{each:.1f} ({each / times[0]:.2f})' for each in times)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
