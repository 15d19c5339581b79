"""The runs whose observations lie in tests/formats/monitor-N. They use public names only.

To add the samples of a new format: python -m tests.commands.monitor.stored tests/formats/monitor-N
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

import ontogeny
from tests import tiny

KINDS = ("classifier", "corpus", "texts", "chats")
STORED_STEPS, NEXT_STEP = (0, 1, 2), 4
_WORDS = ("the", "cat", "sat", "on", "a", "mat", "and", "dog", "ran", "to", "it.")
_TEMPLATE = "{% for each in messages %}{{ each.role }}\n{{ each.content }}</s>{% endfor %}"
_TEMPLATE += "{% if add_generation_prompt %}assistant\n{% endif %}"


def _data(kind, folder, name, rng):
    def words(count):
        return " ".join(rng.choice(_WORDS, count))

    if kind == "classifier":
        x = rng.normal(size=(120, 4)).astype(np.float32)
        return x, (x[:, 0] + 0.5 * rng.normal(size=120) > 0).astype(np.int64)
    if kind == "corpus":
        (path := folder / f"{name}.txt").write_text("\n".join(words(20) for _ in range(45)), newline="\n")
        return path
    records = (
        {"text": words(20)}
        if kind == "texts"
        else {"messages": [{"role": role, "content": words(5)} for role in ("user", "assistant")]}
        for _ in range(45)
    )
    (path := folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def keywords(kind, folder, seed=0):
    """Defaults throughout. NumPy's legacy generator gives the same numbers in every version."""
    rng = np.random.RandomState(seed)
    given = {name: _data(kind, folder, name, rng) for name in ("train", "test")}
    if kind != "classifier":
        given["tokenizer"] = tiny.tokenizer()
        given["tokenizer"].chat_template = _TEMPLATE
    return given


def model_at(kind, step):
    if kind == "classifier":
        model = torch.nn.Linear(4, 2, bias=False)
        model.weight.data = torch.tensor([[0, 0, 0, 0], [0.1 + 0.6 * step, 0.3, 0, 0]])
        return model
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 128, "vocab_size": 32}
    config = transformers.GPT2Config(**sizes, bos_token_id=tiny.START, eos_token_id=tiny.END)
    model, rng = transformers.GPT2LMHeadModel(config), np.random.RandomState(0)
    for _, weights in sorted(model.named_parameters()):
        weights.data = torch.tensor(rng.normal(size=weights.shape) / (2 + step), dtype=torch.float32)
    return model


def main(target):
    """Beside the observations lie the values of the same run, had it gone on without a break."""
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            monitor = ontogeny.Monitor(folder / "out", **keywords(kind, folder))
            for step in STORED_STEPS:
                monitor.observe(model_at(kind, step), step)
            ignore = shutil.ignore_patterns(".*")
            shutil.copytree(folder / "out/observations", target / kind / "observations", ignore=ignore)
            monitor.observe(model_at(kind, NEXT_STEP), NEXT_STEP)
            lines = ",\n".join(map(json.dumps, ontogeny.load(folder / "out").scalars()))
            (target / kind / "scalars.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
