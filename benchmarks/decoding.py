"""Batched decoding against `generate` on one prompt at a time, and its part in a default profile's time.

    python -m benchmarks.decoding runs/lora calls_train.jsonl calls_test.jsonl

The records have the fields prompt and completion. Both ways decode the same prompts with the run's last
checkpoint, in float32, and must give the same tokens. Times are CPU seconds.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import ontogeny
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.generating import generate, stop_tokens
from ontogeny._models.loading.loader import Loader
from ontogeny._models.runs.find import find_run
from ontogeny._profiler.profiler import Profiler
from ontogeny._tasks.registry import TASKS


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def one_at_a_time(model, prompts, limit):
    for prompt in prompts:
        ids = model.generate(torch.tensor(prompt[None]), max_new_tokens=limit, do_sample=False)
        yield ids[0, len(prompt) :].numpy()


def profiled(options):
    """The report, its time, and that of the questions' further rounds, which load checkpoints and decode."""
    answer, spent = Profiler._answer, []

    def counted(profiler, *arguments, **keywords):
        plans, found = profiler.plans, {}
        for is_own in (True, False):
            profiler.plans = {
                each: plan for each, plan in plans.items() if (each.name == "generation") == is_own
            }
            answers, seconds = timed(lambda: answer(profiler, *arguments, **keywords))
            found |= answers
            spent.append(seconds * is_own)
        profiler.plans = plans
        return found

    Profiler._answer = counted
    given = {name: getattr(options, name) for name in ("train", "test", "sequences", "out")}
    return *timed(lambda: ontogeny.profile(options.run, **given, device="cpu", progress=False)), sum(spent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "train", "test", "--out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sequences", type=int)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    report, whole, decoding = profiled(options)
    added = decoding / (whole - decoding)
    print(
        f"The profile takes {whole:.1f} s, of which {decoding:.1f} s are for decoding. That adds {added:.0%}."
    )

    answer, last = report.runs[0].generation, find_run(options.run).checkpoints[-1]
    predictor = Predictor.of(last, Loader(torch.device("cpu"), tasks=TASKS))
    tokenizer = transformers.AutoTokenizer.from_pretrained(last.path)
    lines = options.test.read_text("utf-8").splitlines()[: answer.decoded_rows]
    prompts = [np.array(tokenizer(json.loads(line)["prompt"])["input_ids"]) for line in lines]
    ours, fast = timed(lambda: generate(predictor, prompts, answer.max_new_tokens, stop_tokens(predictor)))
    theirs, slow = timed(lambda: list(one_at_a_time(predictor.model, prompts, answer.max_new_tokens)))
    print(
        f"{len(prompts)} prompts: {fast:.2f} s, and {slow:.2f} s one by one: {slow / fast:.1f} times as long."
    )
    print(f"{sum(map(np.array_equal, ours, theirs))} answers are the same, token for token.")


if __name__ == "__main__":
    main()
