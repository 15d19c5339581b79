"""What the monitor adds to the training time of examples/train_with_trainer.py.

    python -m benchmarks.monitor wikitext2_train.txt wikitext2_valid.txt [STEPS]

One run carries a monitor for each setting. A monitor's cost is the CPU time inside its hooks, from reading
the data to drawing the page, and that of importing Ontogeny. The baseline is the rest of `Trainer.train`,
which saves no checkpoints. The first setting also pays for what a process does once, such as importing
Matplotlib.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from examples.train_with_trainer import SaveLogSpaced, trainer_for

SETTINGS = {
    "light": {"sequences": 128, "per_doubling": 1, "only": "timeline,overfitting"},
    "sequences=128": {"sequences": 128},
    "default": {},
}
HOOKS = ("on_train_begin", "on_step_end", "on_epoch_end", "on_train_end")


def timed(callback):
    """The seconds in each of its hooks, which add up from now on."""
    seconds = Counter()

    def timing(name, hook):
        def call(*arguments, **given):
            start = time.process_time()
            hook(*arguments, **given)
            seconds[name] += time.process_time() - start

        return call

    for name in HOOKS:
        setattr(callback, name, timing(name, getattr(callback, name)))
    return seconds


def main(train, test, steps=2000):
    with tempfile.TemporaryDirectory() as scratch:
        trainer, costs, monitors = trainer_for(Path(train), scratch, int(steps)), {}, {}
        trainer.remove_callback(SaveLogSpaced)
        start = time.process_time()
        from ontogeny.callbacks import TrainerMonitor

        importing = time.process_time() - start
        for name, keywords in SETTINGS.items():
            monitors[name] = TrainerMonitor(Path(scratch, name), train=train, test=test, **keywords)
            costs[name] = timed(monitors[name])
            trainer.add_callback(monitors[name])
        start = time.process_time()
        trainer.train()
        training = time.process_time() - start - sum(each.total() for each in costs.values())
        print(f"training: {training:.0f} s; importing: {importing:.1f} s")
        for name, seconds in costs.items():
            checkpoints = monitors[name].report().runs[0].checkpoints
            start, later, _, page = (seconds[hook] for hook in HOOKS)
            print(
                f"{name}: {(seconds.total() + importing) / training:.1%} for {len(checkpoints)} "
                f"observations; {start:.1f} s at step 0, {later:.1f} s at later steps, {page:.1f} s for the "
                f"page; last test loss {checkpoints[-1].test_loss:.3f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
