"""Tokens a second on pythia-14m: Ontogeny's scoring against the plain transformers loop.

    python -m benchmarks.scoring wikitext2_valid.txt

Both give each row's mean loss, in float32 on the same threads. Ontogeny also finds each first choice, and
its time includes the checks that it makes on every checkpoint. The loop gets the batch size at which it is
fastest. A matrix-multiply rate is that of 40 products of size 2,048, once by torch's default and once by
oneDNN. The model's work is counted as two operations for each weight of a linear layer and each token.
The sides take turns; the best turn counts.
"""

import sys
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import torch
import torch.nn.functional as F
import transformers

from ontogeny._data.examples import Examples
from ontogeny._models.forward import Predictor
from ontogeny._runtime.progress import ignore
from ontogeny._tasks.base import Pass
from ontogeny._tasks.causal import Causal

MODEL, ROWS, LENGTH, TURNS = "EleutherAI/pythia-14m", 1024, 64, 3


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


@torch.inference_mode()
def plain(model, rows, batch_size):
    losses = []
    for batch in torch.from_numpy(rows).split(batch_size):
        logits = model(input_ids=batch, use_cache=False).logits
        by_token = F.cross_entropy(logits.flatten(0, 1), batch.roll(-1, 1).flatten(), reduction="none")
        losses.append(by_token.view(batch.shape)[:, :-1].mean(1))
    return torch.cat(losses).numpy()


def ours(model, rows):
    task, predictor = (
        Causal(vocabulary=model.config.vocab_size),
        Predictor(model, None, torch.device("cpu"), MODEL),
    )
    examples = Examples.of_tokens(MODEL, rows)
    task.check(predictor, examples)
    return task.run(predictor, Pass(task, examples), {}, ignore)["loss"]


def multiply_rates():
    x, product, times = torch.randn(2048, 2048), torch.empty(2048, 2048), 40
    ways = (partial(torch.mm, x, x, out=product), partial(F.linear, x.to_mkldnn(), x))
    return np.array([times * 2 * len(x) ** 3 / timeit(way, number=times) for way in ways])


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    text = Path(sys.argv[1]).read_text(encoding="utf-8")[: 8 * ROWS * LENGTH]
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(text)["input_ids"]
    rows = np.array(ids[: ROWS * LENGTH]).reshape(ROWS, LENGTH)
    sizes = {size: timed(partial(plain, model, rows[:64], size))[0] for size in (1, 2, 4, 8, 16, 32)}
    size = min(sizes, key=sizes.get)
    slow, fast, rates = np.inf, np.inf, np.zeros(2)
    for _ in range(TURNS):
        seconds, expected = timed(partial(plain, model, rows, size))
        slow = min(slow, seconds)
        seconds, losses = timed(partial(ours, model, rows))
        fast, rates = min(fast, seconds), np.maximum(rates, multiply_rates())
    weights = sum(each.weight.numel() for each in model.modules() if isinstance(each, torch.nn.Linear))
    work = 2 * weights * rows.size
    print(f"{torch.get_num_threads()} threads, GFLOP/s by torch.mm and by oneDNN: {(rates / 1e9).round()}")
    for name, seconds in ((f"Plain loop, batches of {size}", slow), ("Ontogeny", fast)):
        print(
            f"{name}: {rows.size / seconds:,.0f} tokens/s, of those rates {(work / seconds / rates).round(2)}"
        )
    largest = abs(losses - expected).max()
    print(f"{slow / fast:.2f} times as fast. No row's loss differs by more than {largest:.1e}")


if __name__ == "__main__":
    main()
