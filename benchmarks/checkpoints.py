"""What a default profile of large checkpoints costs beside the model's arithmetic.

    python -m benchmarks.checkpoints --megabytes 1000

The run is a Llama in safetensors, scored on tokenised rows, or with `--kind classifier` an MLP whose state
dicts were written by torch.save. The weights are random, in float32. The model's arithmetic is the time
inside its forward passes, its `generate` and the reduction of its logits. All the rest of the public call is
compared with reading the files once and taking their SHA-256, with hashlib.file_digest. Both sides find the
files in the system's page cache, if it has room for them. Time and memory count from after the imports.
"""

import argparse
import cProfile
import hashlib
import importlib
import pkgutil
import resource
import sys
import tempfile
from functools import partial, wraps
from pathlib import Path

import numpy as np

from benchmarks.commands import both, clocks, in_child, timed

VOCABULARY, FEATURES, CLASSES = 8000, 64, 4


def llama(megabytes):
    import transformers

    width = 64 * max(1, round(1.6 * megabytes ** (1 / 3)))
    layers = max(1, round((megabytes * 1e6 / 4 - VOCABULARY * width) / (13 * width**2)))
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config)


def mlp(megabytes, layers=16):
    from torch import nn

    width = round((megabytes * 1e6 / 4 / layers) ** 0.5)
    hidden = (each for _ in range(layers) for each in (nn.ReLU(), nn.Linear(width, width)))
    return nn.Sequential(nn.Linear(FEATURES, width), *hidden, nn.ReLU(), nn.Linear(width, CLASSES))


def write(folder, options):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model = (llama if options.kind == "language" else mlp)(options.megabytes)
    folder.mkdir(parents=True)
    for step in range(100, 100 * options.checkpoints + 1, 100):
        for parameter in model.parameters():
            parameter.data *= 1.01
        if options.kind == "language":
            model.save_pretrained(folder / f"checkpoint-{step}")
        else:
            torch.save(model.state_dict(), folder / f"step-{step}.pt")


def data(options):
    rng = np.random.default_rng(0)
    if options.kind == "classifier":
        rows = rng.standard_normal((2, options.rows, FEATURES), np.float32)
        train, test = ((x, x[:, :CLASSES].argmax(1)) for x in rows)
        return {"train": train, "test": test, "model": partial(mlp, options.megabytes)}
    rows = rng.integers(3, VOCABULARY, size=(2, options.rows, 8)).tolist()
    train, test = ([{"input_ids": ids, "labels": ids} for ids in part] for part in rows)
    return {"train": train, "test": test}


def timing_arithmetic():
    """Returns the seconds spent in the model so far, as an array that goes on growing."""
    from transformers import GenerationMixin

    from ontogeny._models.calling.forward import Predictor
    from ontogeny._tasks.language import token_scores

    seconds = np.zeros(2)

    def counted(function):
        @wraps(function)
        def call(*arguments, **keywords):
            started = clocks()
            try:
                return function(*arguments, **keywords)
            finally:
                seconds[:] += clocks() - started

        return call

    for owner, name in ((Predictor, "_call"), (GenerationMixin, "generate"), (token_scores, "reduce_logits")):
        setattr(owner, name, counted(getattr(owner, name)))
    return seconds


def import_everything():
    """Ontogeny and transformers both import most of their code when it is first used."""
    import transformers

    import ontogeny

    for name in ("AutoConfig", "AutoTokenizer", "AutoModelForCausalLM", "LlamaForCausalLM"):
        getattr(transformers, name)
    for module in pkgutil.walk_packages(ontogeny.__path__, "ontogeny."):
        if not any(part in module.name for part in ("__main__", "lightning", "trainer_")):
            importlib.import_module(module.name)


def read_and_hash(files):
    for file in files:
        with file.open("rb") as handle:
            hashlib.file_digest(handle, "sha256")


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(folder, options):
    import ontogeny

    import_everything()
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    size = sum(file.stat().st_size for file in files) / options.checkpoints
    reading = np.minimum(*(timed(partial(read_and_hash, files))[0] for _ in range(2)))
    arithmetic, before = timing_arithmetic(), peak_bytes()
    call = partial(ontogeny.profile, folder, **data(options), device="cpu")
    with tempfile.TemporaryDirectory() as out:
        call = partial(call, out=out) if options.out else call
        whole, report = timed(
            partial((profiler := cProfile.Profile()).runcall, call) if options.stats else call
        )
    assert [each.status for each in report.runs[0].checkpoints] == ["ok"] * options.checkpoints
    print(f"{options.checkpoints} checkpoints of {size / 1e6:,.0f} MB")
    print(f"Seconds to read and hash them: {both(reading)}")
    print(f"Seconds of the profile: {both(whole)}. Of the model's arithmetic: {both(arithmetic)}")
    print(f"The rest, in times reading and hashing: {both((whole - arithmetic) / reading)}")
    print(f"Peak memory, in checkpoints: {(peak_bytes() - before) / size:.2f}")
    if options.stats:
        profiler.dump_stats(options.stats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=["language", "classifier"], default="language")
    for name, default in {"megabytes": 1000, "checkpoints": 8, "rows": 24}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--out", action="store_true", help="also write the cache, the page and its figures")
    parser.add_argument("--keep", type=Path, help="a folder for the checkpoints, to use them again")
    parser.add_argument("--stats", help="a file for cProfile's statistics")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not (folder := options.keep or Path(scratch, "run")).exists():
            in_child(write, folder, options)
        in_child(measure, folder, options)


if __name__ == "__main__":
    main()
