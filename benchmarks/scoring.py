"""`ontogeny profile --only trust` on checkpoints of pythia-14m, against the plain script, `benchmarks.plain`.

    python -m benchmarks.scoring wikitext2_valid.txt

Each side is a whole process that reads the same text and gives each checkpoint's loss, in float32 on the
same threads. The profile also checks each checkpoint, finds errors and intervals, and writes its report.
The script gets the batch size at which it is fastest. Scoring is what a side takes beyond its time for 8
rows. The model's work is two operations for each weight of a linear layer and each token. The machine's
rate is that of products of size 2,048, by the faster of torch's default and oneDNN, just before and after
the profile.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers

from benchmarks.commands import both, run, timed
from benchmarks.plain import LENGTH, losses

MODEL, FEW_ROWS = "EleutherAI/pythia-14m", 8


def write_run(folder, count):
    """The published weights, with a little more noise at each checkpoint."""
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    for step in range(1, count + 1):
        for parameter in model.parameters():
            parameter.data += 1e-4 * torch.randn_like(parameter)
        for each in (model, tokenizer):
            each.save_pretrained(folder / f"checkpoint-{step}")
    return model, tokenizer


def multiply_rate():
    x, product, times = torch.randn(2048, 2048), torch.empty(2048, 2048), 6
    ways = (partial(torch.mm, x, x, out=product), partial(F.linear, x.to_mkldnn(), x))
    return 2 * len(x) ** 3 / np.min([np.mean([timed(way)[0] for _ in range(times)], 0) for way in ways], 0)


def profiled(folder, rows):
    options = ("--only", "trust", "--sequences", rows, "--length", LENGTH, "--device", "cpu")
    options += ("--out", folder / f"out-{rows}", "--cache", folder / f"cache-{rows}")
    process = run("ontogeny", "profile", folder / "run", "--test", folder / "text.txt", *options, "--json")
    return process.seconds, [
        each["test_loss"] for each in json.loads(process.printed)["runs"][0]["checkpoints"]
    ]


def scripted(folder, rows, batch_size):
    process = run("benchmarks.plain", folder / "run", folder / "text.txt", rows, batch_size)
    return process.seconds, np.array(process.printed.split(), float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    for name, default in {"rows": 512, "checkpoints": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, tokens = Path(scratch), options.rows * LENGTH
        model, tokenizer = write_run(folder / "run", options.checkpoints)
        # With no token to spare for another row, both sides score the same ones.
        ids = tokenizer(options.text.read_text("utf-8")[: 8 * tokens])["input_ids"][: tokens + LENGTH // 2]
        (folder / "text.txt").write_text(tokenizer.decode(ids, clean_up_tokenization_spaces=False), "utf-8")
        some = np.reshape(ids[: 16 * LENGTH], (-1, LENGTH))
        size = min((16, 8, 4, 2, 1), key=lambda size: timed(partial(losses, model, some, size))[0][1])
        plain_start, own_start = scripted(folder, FEW_ROWS, size)[0], profiled(folder, FEW_ROWS)[0]
        (plain, expected), before = scripted(folder, options.rows, size), multiply_rate()
        (own, found), after = profiled(folder, options.rows), multiply_rate()
    weights = sum(each.weight.numel() for each in model.modules() if isinstance(each, torch.nn.Linear))
    work, rate = 2 * weights * (options.rows - FEW_ROWS) * LENGTH * options.checkpoints, (before + after) / 2
    print(f"{torch.get_num_threads()} threads, GFLOP/s: {both(rate / 1e9, '.0f')}")
    sides = {f"The script, batches of {size}": (plain, plain_start), "The profile": (own, own_start)}
    for name, (whole, start) in sides.items():
        print(f"{name}. Seconds: {both(whole, '.1f')}, for {FEW_ROWS} rows: {both(start, '.1f')}")
        print(f"  Scoring, as a part of the machine's rate: {both(work / (whole - start) / rate)}")
    print(f"Times as fast, the whole command: {both(plain / own)}")
    print(f"Times as fast, scoring: {both((plain - plain_start) / (own - own_start))}")
    print(f"No checkpoint's loss differs by more than {abs(found - expected).max():.1e}")


if __name__ == "__main__":
    main()
