"""What the questions without clones cost, against a plain evaluation loop.

    python -m benchmarks.timeline wikitext2_train.txt wikitext2_valid.txt

Both load the same checkpoints of pythia-14m, and score as many held-out and training rows of 64 tokens, in
float32 on the same threads. The loop takes 8 rows at a time and gives their losses alone. The sides take
turns; the best turn counts.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import transformers

import ontogeny
from benchmarks.fine_tuning import MODEL, write_run
from benchmarks.scoring import LENGTH, plain, timed

QUESTIONS = ("timeline,overfitting,trust", "timeline,overfitting,trust,context")


def loop(run, rows):
    for checkpoint in sorted(run.iterdir()):
        plain(transformers.AutoModelForCausalLM.from_pretrained(checkpoint), rows, 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test"):
        parser.add_argument(name, type=Path)
    for name, default in {"rows": 512, "checkpoints": 4, "turns": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    train, test = (
        np.array(tokenizer(file.read_text("utf-8")[:1_000_000])["input_ids"])
        for file in (options.train, options.test)
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_run(run := Path(scratch), options.checkpoints)
        profile = partial(
            ontogeny.profile, run, train=train, test=test, sequences=options.rows, workers=1, progress=False
        )
        seconds = dict.fromkeys([*QUESTIONS, "plain"], np.inf)
        for _ in range(options.turns):
            for only in QUESTIONS:
                took, report = timed(partial(profile, only=only, device="cpu"))
                seconds[only] = min(seconds[only], took)
            parts = (test[: report.data.real_rows * LENGTH], train[: report.data.seen_rows * LENGTH])
            rows = np.concatenate(parts).reshape(-1, LENGTH)
            seconds["plain"] = min(seconds["plain"], timed(partial(loop, run, rows))[0])
    print(f"Plain loop over {len(rows)} rows and {options.checkpoints} checkpoints: {seconds['plain']:.1f} s")
    for only in QUESTIONS:
        print(f"--only {only}: {seconds[only]:.1f} s, {seconds[only] / seconds['plain']:.2f} times the loop")


if __name__ == "__main__":
    main()
