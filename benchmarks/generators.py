"""Time to the floors of the plain wide chain, on a text in 500 BPE tokens.

    python -m benchmarks.generators runs/gpt wikitext2_train.txt wikitext2_valid.txt

The run gives the tokenizer. The baseline is this repository at BASELINE, whose chains had no phrases, with
its default of 1,024 steps. Today's generators get the fewest steps of a ladder that reach the same loss
on held-out rows, and only that fit is timed. Each side fits one generator at a time, on one thread.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BASELINE = "6b93d48"
ORDERS, LENGTH = (2, 3, 4), 64
LADDER = (128, 192, 256, 384, 512, 768, 1024, 1152, 1280, 1536, 2048)


def write_rows(folder, run, train, test):
    from ontogeny._clones.alphabet import Alphabet
    from ontogeny._data.text import read_passages
    from ontogeny._models.find import find_run
    from ontogeny._models.tokenizers import find_tokenizer

    tokenizer = find_tokenizer(
        None, find_run(run, steps=None, allow_pickle=False).homes, trust_remote_code=False
    )
    sides, rng = [], np.random.default_rng(0)
    for path in (train, test):
        ids = tokenizer.encode(list(read_passages(Path(path), None)))
        sides.append(rng.permutation(ids[: len(ids) // LENGTH * LENGTH].reshape(-1, LENGTH)))
    encode = Alphabet.of(sides[0], len(tokenizer.backend)).encode
    rows = {"fit": sides[0][256:], "validation": sides[0][:256], "test": sides[1][:2048]}
    np.savez(folder / "rows.npz", **{name: encode(each) for name, each in rows.items()})


def fit_one(path, order, steps):
    """Runs under either version of the package."""
    import torch

    from ontogeny._clones.designs import build, design_for
    from ontogeny._clones.fit import BATCH_TOKENS, fit

    rows = {name: torch.from_numpy(each) for name, each in np.load(path).items()}
    base = rows["fit"].flatten().bincount().log().log_softmax(0)[None]
    design = design_for("chain", order, causal=True, length=LENGTH, symbols=base.shape[1], layout="stream")
    torch.manual_seed(0)
    torch.optim.AdamW([torch.zeros(1)])  # The first optimiser imports a second's worth of modules.
    started = time.perf_counter()
    generator = build(design, base)
    fit(
        generator,
        rows["fit"][: steps * BATCH_TOKENS // LENGTH],
        None,
        rows["validation"],
        steps=steps,
        seed=0,
    )
    seconds = time.perf_counter() - started
    return seconds, float(generator.losses(rows["test"])[:, 1:].mean())


def fitted(folder, source, order, steps):
    call = f"fit_one({str(folder / 'rows.npz')!r}, {order}, {steps})"
    script = f"from benchmarks.generators import fit_one; print(list({call}))"
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, totals = Path(scratch), np.zeros(2)
        write_rows(folder, *sys.argv[1:])
        archive = subprocess.check_output(["git", "archive", BASELINE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for order in ORDERS:
            slow, floor = fitted(folder, folder / "src", order, 1024)
            for steps in LADDER[5 * (order == 2) :]:
                fast, loss = fitted(folder, Path("src").resolve(), order, steps)
                if loss <= floor:
                    break
            totals += slow, fast
            print(
                f"Order {order}: {floor:.3f} in {slow:.0f} s, and {loss:.3f} in {fast:.1f} s "
                f"({steps} steps): {slow / fast:.1f} times as fast",
                flush=True,
            )
    print(f"Together: {totals[0] / totals[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
