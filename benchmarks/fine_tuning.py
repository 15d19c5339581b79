"""A profile of a fine-tune of pythia-14m against a plain padded evaluation loop.

    python -m benchmarks.fine_tuning gsm8k_test.jsonl

Both read the same questions and answers, load the same checkpoints, and give the mean loss on the answers,
in float32 on the same threads. The profile also checks each checkpoint, and finds the baseline, the errors
and the intervals. The loop takes the rows in the order of the file, 8 at a time, as the Trainer does. The
checkpoints are the published weights with a little noise, and hold the default settings of TRL's SFTTrainer.
With --turns, the best one counts.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
import trl

import ontogeny
from benchmarks.commands import both, timed
from benchmarks.scoring import write_run
from examples.fine_tune_lora import encoded


@torch.inference_mode()
def plain(run, file, options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(run / "checkpoint-1")
    rows = [encoded(json.loads(line), tokenizer, 2048) for line in file.read_text("utf-8").splitlines()]
    collate, losses = transformers.DataCollatorForSeq2Seq(tokenizer), []
    for step in range(1, options.checkpoints + 1):
        model = transformers.AutoModelForCausalLM.from_pretrained(run / f"checkpoint-{step}")
        total = count = 0
        for start in range(0, len(rows), options.batch_size):
            batch = collate(rows[start : start + options.batch_size])
            targets = int((batch["labels"][:, 1:] >= 0).sum())
            total, count = total + targets * model(**batch, use_cache=False).loss.item(), count + targets
        losses.append(total / count)
    return losses


def profiled(run, file, options):
    report = ontogeny.profile(
        run, test=file, only="trust", sequences=options.rows, device="cpu", workers=1, progress=False
    )
    return [each.test_loss for each in report.runs[0].checkpoints]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    for name, default in {"rows": 200, "checkpoints": 2, "batch-size": 8, "turns": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    seconds, losses = {side: np.full(2, np.inf) for side in (plain, profiled)}, {}
    with tempfile.TemporaryDirectory() as scratch:
        run, file = Path(scratch, "run"), Path(scratch, "rows.jsonl")
        write_run(run, options.checkpoints)
        for checkpoint in run.iterdir():
            torch.save(trl.SFTConfig(scratch, use_cpu=True, bf16=False), checkpoint / "training_args.bin")
        records = map(json.loads, options.records.read_text("utf-8").splitlines()[: options.rows])
        pairs = ({"prompt": each["question"], "completion": each["answer"]} for each in records)
        file.write_text("\n".join(map(json.dumps, pairs)), "utf-8")
        for side in [*seconds] * options.turns:
            took, found = timed(partial(side, run, file, options))
            seconds[side], losses[side] = np.minimum(seconds[side], took), np.array(found)
    print(f"{options.rows} rows, {options.checkpoints} checkpoints, {torch.get_num_threads()} threads")
    print(
        f"Seconds of the loop: {both(seconds[plain], '.1f')}. Of Ontogeny: {both(seconds[profiled], '.1f')}"
    )
    print(f"Times as fast: {both(seconds[plain] / seconds[profiled])}")
    print(f"No checkpoint's loss differs by more than {abs(losses[plain] - losses[profiled]).max():.1e}")


if __name__ == "__main__":
    main()
