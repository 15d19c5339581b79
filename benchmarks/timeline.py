"""What the questions without clones cost, against a plain evaluation loop.

    python -m benchmarks.timeline wikitext2_train.txt wikitext2_valid.txt

Both load the same checkpoints of pythia-14m, and score as many held-out and training rows of 64 tokens, in
float32 on the same threads. The loop takes 2 rows at a time and gives their losses alone. With --turns,
the best one counts.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import transformers

import ontogeny
from benchmarks.commands import both, timed
from benchmarks.plain import LENGTH, losses
from benchmarks.scoring import MODEL, write_run

QUESTIONS = ("timeline,overfitting,trust", "timeline,overfitting,trust,context")


def loop(run, rows):
    for checkpoint in sorted(run.iterdir()):
        losses(transformers.AutoModelForCausalLM.from_pretrained(checkpoint), rows, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test"):
        parser.add_argument(name, type=Path)
    for name, default in {"rows": 128, "checkpoints": 2, "turns": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    train, test = (
        np.array(tokenizer(file.read_text("utf-8")[:1_000_000])["input_ids"])
        for file in (options.train, options.test)
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_run(run := Path(scratch), options.checkpoints)
        data = {"train": train, "test": test, "sequences": options.rows, "length": LENGTH}
        profile = partial(ontogeny.profile, run, **data, workers=1, progress=False)
        seconds = dict.fromkeys([*QUESTIONS, "plain"], np.inf)
        for _ in range(options.turns):
            for only in QUESTIONS:
                took, report = timed(partial(profile, only=only, device="cpu"))
                seconds[only] = np.minimum(seconds[only], took)
            parts = (test[: report.data.real_rows * LENGTH], train[: report.data.seen_rows * LENGTH])
            rows = np.concatenate(parts).reshape(-1, LENGTH)
            seconds["plain"] = np.minimum(seconds["plain"], timed(partial(loop, run, rows))[0])
    print(f"Seconds of the loop, {options.checkpoints} times {len(rows)} rows: {both(seconds['plain'])}")
    for only in QUESTIONS:
        print(f"--only {only}, times the loop: {both(seconds[only] / seconds['plain'])}")


if __name__ == "__main__":
    main()
