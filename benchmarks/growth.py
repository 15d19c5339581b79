"""Time and peak memory of `ontogeny profile` with ten times the checkpoints, scored tokens or training file.

    python -m benchmarks.growth

It needs 3 GB of free disk. The model is a GPT-NeoX of 3.4 million parameters with random weights. The time
of the smallest profile, with one checkpoint and 8 rows, is taken for start-up. Linear growth makes the rest
ten times as long.
"""

import tempfile
from pathlib import Path

from benchmarks.commands import in_child, measured

BASE = {"checkpoints": 4, "sequences": 256, "megabytes": 200}


def write(folder):
    import numpy as np
    import transformers

    import ontogeny

    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 4}
    recorder, rng = ontogeny.Recorder(folder / "run"), np.random.default_rng(0)
    for step in range(10 * BASE["checkpoints"]):
        recorder.record(
            transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(vocab_size=500, **sizes)),
            step,
            force=True,
        )
    for megabytes in (1, BASE["megabytes"], 10 * BASE["megabytes"]):
        with (folder / f"{megabytes}.bin").open("wb") as file:
            for _ in range(megabytes):
                rng.integers(500, size=500_000, dtype=np.uint16).tofile(file)


def profile(folder, name, checkpoints, sequences, megabytes):
    data = ("--train", folder / f"{megabytes}.bin", "--test", folder / "1.bin", "--sequences", sequences)
    data += ("--length", 64)
    steps = ",".join(map(str, range(checkpoints)))
    return measured("profile", folder / "run", *data, "--steps", steps, "--orders", 1, "--out", folder / name)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        in_child(write, folder)
        start_up = min(profile(folder, f"least-{turn}", 1, 8, BASE["megabytes"])[0] for turn in range(2))
        seconds, memory = profile(folder, "base", **BASE)
        print(f"{BASE}: {seconds:.1f} s, of which {start_up:.1f} are start-up, {memory:.2f} GB", flush=True)
        for name, value in BASE.items():
            longer, more = profile(folder, name, **BASE | {name: 10 * value})
            print(
                f"Ten times the {name}: {longer / seconds:.1f} times the time, "
                f"{(longer - start_up) / (seconds - start_up):.1f} times without start-up, "
                f"{more / memory:.2f} times the memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
