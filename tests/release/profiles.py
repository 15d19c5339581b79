"""A small profile of each task. Nothing is trained, and numpy draws all data and weights."""

import numpy as np
import torch
import transformers
from torch import nn

import ontogeny
from tests import tiny

_STEPS = (0, 10, 100, 1000)
_GAINS = (0.05, 0.35, 0.7, 1.0)
_LETTERS, _LENGTH = 8, 12
_COUNTED = {"generator": "ngram", "orders": [2], "sequences": 200, "fit_tokens": 20_000}


def _seeded(model, gain):
    """The same final weights each time, under noise that fades as the gain reaches 1."""
    rng = np.random.default_rng(0)
    for _, weight in sorted(model.named_parameters()):
        final, noise = rng.normal(size=(2, *weight.shape))
        weight.data = torch.tensor(0.5 * (gain * final + 0.5 * (1 - gain) * noise), dtype=torch.float32)
    return model.eval()


def _recorded(folder, models):
    recorder = ontogeny.Recorder(folder / "run")
    for step, model in zip(_STEPS, models, strict=True):
        recorder.record(model, step, force=True)
    return folder / "run"


def _gpt(gain):
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32, "vocab_size": 32}
    config = transformers.GPT2Config(bos_token_id=tiny.START, eos_token_id=tiny.END, **sizes)
    model = _seeded(transformers.GPT2LMHeadModel(config), gain)
    model.transformer.wpe.weight.data *= 0.1
    model.transformer.wte.weight.data *= 3
    return model


@torch.no_grad()
def _gpt_rows(count, seed):
    """The last checkpoint is the source, so it is the best."""
    model, rng = _gpt(1.0), np.random.default_rng(seed)
    ids = rng.integers(1, 27, size=(count, _LENGTH))
    for site in range(1, _LENGTH):
        logits = model(torch.tensor(ids[:, :site])).logits[:, -1, 1:27].numpy()
        ids[:, site] = 1 + (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return ids


def _gpt_run(folder):
    for step, gain in zip(_STEPS, _GAINS, strict=True):
        _gpt(gain).save_pretrained(folder / "run" / f"checkpoint-{step}")
        tiny.tokenizer().save_pretrained(folder / "run" / f"checkpoint-{step}")
    return folder / "run"


def _spelled(ids):
    return "".join(tiny.CHARACTERS[each] for each in ids.flat)


def causal_ids(folder):
    return {"run": _gpt_run(folder), "train": _gpt_rows(800, 1), "test": _gpt_rows(200, 2), **_COUNTED}


def causal_text(folder):
    for name, rows, seed in (("train", 800, 1), ("test", 200, 2)):
        (folder / f"{name}.txt").write_text(_spelled(_gpt_rows(rows, seed)))
    rows = _gpt_rows(600, 3)
    with torch.no_grad():
        inner = _gpt(1.0).transformer(torch.tensor(rows)).last_hidden_state.mean(dim=1)[:, 0].numpy()
    transfer = {"text": list(map(_spelled, rows)), "label": (inner > np.median(inner)).astype(int)}
    files = {"train": folder / "train.txt", "test": folder / "test.txt"}
    return {"run": _gpt_run(folder), "transfer": transfer, "length": _LENGTH, **files, **_COUNTED}


class _Neighbours(nn.Module):
    """At gain 1, the exact conditionals of a chain in which a letter tends to repeat."""

    def __init__(self, gain=1.0):
        super().__init__()
        self.head = nn.Linear(_LETTERS, _LETTERS, bias=False)
        self.head.weight.data = 2 * gain * torch.eye(_LETTERS)

    def forward(self, ids):
        letters = nn.functional.pad(torch.eye(_LETTERS + 1)[ids, :_LETTERS], (0, 0, 1, 1))
        return self.head(letters[:, :-2] + letters[:, 2:])


def _chain_rows(count, seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(_LETTERS, size=(count, _LENGTH))
    for site in range(1, _LENGTH):
        repeats = rng.random(count) < np.expm1(2) / (np.expm1(2) + _LETTERS)
        ids[repeats, site] = ids[repeats, site - 1]
    return ids


def masked(folder):
    run = _recorded(folder, map(_Neighbours, _GAINS))
    data = {"train": _chain_rows(800, 1), "test": _chain_rows(200, 2)}
    return {"run": run, "model": _Neighbours, "mask_id": _LETTERS, "sweeps": 8, **data, **_COUNTED}


def _network(outputs, gain=1.0):
    """The first two features turn from noise into the two inputs that matter. The third is the last input."""
    model = nn.Sequential(nn.Linear(5, 3, bias=False), nn.Linear(3, len(outputs), bias=False))
    model[0].weight.data = torch.tensor(
        [[gain, 0, 1 - gain, 0, 0], [0, gain, 0, 1 - gain, 0], [0, 0, 0, 0, 1]]
    )
    model[1].weight.data = torch.tensor(outputs)
    return model


_CLASSES = [[2.0, 0, 0], [-1, 1.7, 0], [-1, -1.7, 0]]


def _classified(count, seed):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(count, 5)) * [1.3, 1.1, 0.9, 0.7, 0.5]).astype(np.float32)
    y = (x[:, :3] @ np.transpose(_CLASSES) + rng.gumbel(size=(count, 3))).argmax(axis=1)
    return {"x": x, "y": y, "site": 1000 * seed + np.arange(count) // 20}


def classification(folder):
    transfer = _classified(900, 3)
    transfer["site"] %= 2
    return {
        "run": _recorded(folder, (_network(_CLASSES, gain) for gain in _GAINS)),
        "model": lambda: _network(_CLASSES),
        "train": _classified(600, 1),
        "test": _classified(600, 2),
        "transfer": transfer,
        "group_column": "site",
        "blocks": "signal=0:2;noise=2:5",
    }


def _measured(count, seed, *, seen):
    """In training rows the last input holds the target's noise, which stands for learning by heart."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(count, 5)) * [1.3, 1.1, 0.9, 0.7, 1]).astype(np.float32)
    noise = x[:, 4] if seen else rng.normal(size=count)
    return x, (2 * x[:, 0] - x[:, 1] + noise).astype(np.float32)


def regression(folder):
    """Clearly overfitted: best at step 10, and worse on held-out rows as it learns the noise."""
    stages = ((0.2, 0.0), (1.0, 0.0), (0.99, 0.7), (0.98, 1.0))
    return {
        "run": _recorded(folder, (_network([[2.0, -1, memory]], gain) for gain, memory in stages)),
        "model": lambda: _network([[0.0, 0, 0]]),
        "train": _measured(500, 1, seen=True),
        "test": _measured(600, 2, seen=False),
    }


PROFILES = {each.__name__: each for each in (causal_ids, causal_text, masked, classification, regression)}
SAVED = ("causal_text", "classification")
"""Those whose files are pinned too. Drawing the others would add time and no names."""


def profiled(name, folder):
    return ontogeny.profile(**PROFILES[name](folder), device="cpu", progress=False)


_WORDING = {"reason", "remedy", "message", "assumption", "assumptions", "doubts", "preprocessing", "layer"}
_SHOWN = {"samples", "text", "thumbnail", "gallery", "disagreements"}
_UNPINNED = _WORDING | _SHOWN | {"path", "provenance", "files", "decided_by"}
_FROM_INTERVALS = ("interval", "effective_rows", "reliable", "reliability", "rows_needed", "bounds")
_IDENTITIES = ("code", "row", "name", "order", "points", "length", "kind")


def numbers(report):
    """report.json without its wording. For ordered rows, without what rests on an interval's width."""
    content = report.to_dict()
    (run,) = content["runs"]
    del run["name"]
    # The end of this list is crowded with near ties, which another CPU may break otherwise.
    del run["overfitting"]["suspects"][5:]
    # Unlike the overfitting of these runs, their features have no verdict that is beyond dispute.
    del run["features"]["verdict"]
    is_ordered = run["trust"]["structure"] == "ordered"
    return _pruned(content, _FROM_INTERVALS if is_ordered else ())


def _pruned(value, endings):
    """Records are keyed by what names them, so that their lists may grow. What is empty may be filled."""
    if isinstance(value, dict):
        return {
            key: _pruned(each, endings)
            for key, each in value.items()
            if key not in _UNPINNED and not key.endswith(endings) and each not in (None, [])
        }
    if isinstance(value, list):
        first = value[0] if value and isinstance(value[0], dict) else {}
        if key := next((key for key in _IDENTITIES if isinstance(first.get(key), str | int)), None):
            return {str(each[key]): _pruned(each, endings) for each in value}
        return [_pruned(each, endings) for each in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
