"""CPU time for `ontogeny.clone` to reach the floors of the first release, on a text in 500 BPE tokens.

    python -m benchmarks.generators runs/gpt wikitext2_train.txt wikitext2_valid.txt

The run gives the tokenizer. The baseline is this repository at BASELINE, with its default budget. Today's
generators get the least budget of a ladder that reaches the same loss on the second text, and only that
call is timed. Each call has a process and one thread of its own, and includes its sampling and checks.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BASELINE = "e058f5c"
ORDERS, LENGTH, TEST_ROWS = (2, 3, 6), 64, 1024
LADDER = (1_600_000, 1_850_000, 2_100_000, 2_400_000, 2_800_000)


def write_ids(folder, run, train, test):
    from ontogeny._data.text.passages import read_passages
    from ontogeny._models.loading.tokenizers import find_tokenizer
    from ontogeny._models.runs.find import find_run

    tokenizer = find_tokenizer(
        None, find_run(run, steps=None, allow_pickle=False).homes, trust_remote_code=False
    )
    for name, path in (("train", train), ("valid", test)):
        np.save(folder / f"{name}.npy", tokenizer.encode(list(read_passages(Path(path), None))))


def clone_once(data, order, budget, out):
    """CPU seconds and peak gigabytes. Runs under either version of the package."""
    import torch

    from ontogeny import clone

    ids = np.load(data)
    torch.optim.AdamW([torch.zeros(1)])  # The first optimiser imports a second's worth of modules.
    started = time.process_time()
    clone(ids, order=order, fit_tokens=budget, out=out, progress=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [time.process_time() - started, peak / 1e9]


def floor_of(out, test):
    import torch

    from ontogeny._research.generators.saved import load_generator

    saved, ids = load_generator(out / "generator.safetensors", torch.device("cpu")), np.load(test)
    rows = np.random.default_rng(0).permutation(ids[: len(ids) // LENGTH * LENGTH].reshape(-1, LENGTH))
    rows = rows[rows.max(1) < saved.alphabet.vocabulary][:TEST_ROWS]
    losses = saved.generator.losses(torch.from_numpy(saved.alphabet.encode(rows))).double().numpy()
    return saved.alphabet.token_loss(losses, rows)[:, 1:].mean()


def cloned(folder, source, order, budget):
    out = folder / f"{order}-{budget}"
    call = f"clone_once({str(folder / 'train.npy')!r}, {order}, {budget}, {str(out)!r})"
    script = f"from benchmarks.generators import clone_once; print({call})"
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
    return seconds, peak, floor_of(out, folder / "valid.npy")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, totals = Path(scratch), np.zeros(2)
        write_ids(folder, *sys.argv[1:])
        archive = subprocess.check_output(["git", "archive", BASELINE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for order in ORDERS:
            slow, _, floor = cloned(folder, folder / "src", order, None)
            for budget in LADDER:
                fast, peak, loss = cloned(folder, Path("src").resolve(), order, budget)
                if loss <= floor:
                    break
            totals += slow, fast
            print(
                f"Order {order}: {floor:.3f} in {slow:.0f} s, and {loss:.3f} in {fast:.0f} s and "
                f"{peak:.1f} GB ({budget:,} tokens): {slow / fast:.1f} times as fast",
                flush=True,
            )
    print(f"Together: {totals[0] / totals[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
