"""How long a user waits: for --help, and for a profile the first time and when all of it is in the cache.

    python -m benchmarks.waiting runs/gpt --train wikitext2_train.txt --test wikitext2_valid.txt

The arguments are those of the profile, with a value for each option. Each time is that of a new process.
Those that leave the libraries aside start once torch, and transformers with the run's kind of model, are
imported. They include Ontogeny's own imports.
"""

import gc
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import both, in_child, run, timed


def cached(name, arguments, folders):
    gc.set_threshold(100_000)  # As the command does.
    import transformers

    for config in sorted(Path(arguments[0]).rglob("config.json"))[:1]:
        getattr(transformers, transformers.AutoConfig.from_pretrained(config.parent).architectures[0])
    options = {
        key[2:].replace("-", "_"): value for key, value in zip(arguments[1::2], arguments[2::2], strict=True)
    }
    seconds, _ = timed(
        lambda: __import__("ontogeny").profile(arguments[0], **options, **folders, progress=False)
    )
    print(f"Again, the libraries aside, {name}: {both(seconds)}", flush=True)


def main():
    print(f"Seconds for --help: {both(np.median([run('ontogeny', '--help').seconds for _ in range(5)], 0))}")
    with tempfile.TemporaryDirectory() as scratch:
        out = f"{scratch}/out"
        first, second = (run("ontogeny", "profile", *sys.argv[1:], "--out", out) for _ in range(2))
        print(f"For the profile, in {first.gigabytes:.1f} GB: {both(first.seconds, '.0f')}")
        print(f"Again: {both(second.seconds, '.1f')}", flush=True)
        in_child(cached, "with the page and its figures", sys.argv[1:], {"out": out})
        in_child(cached, "with nothing drawn", sys.argv[1:], {"cache": Path(scratch, ".ontogeny_cache")})


if __name__ == "__main__":
    main()
