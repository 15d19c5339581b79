"""Rows of any length, and transformers' own loss on them."""

import json

import numpy as np
import torch
import transformers

import ontogeny


def profile(run, **options):
    return ontogeny.profile(run, **{"only": "trust", "progress": False} | options)


def losses(report):
    return [each.test_loss for each in report.runs[0].checkpoints]


def codes(report):
    return [each.code for each in report.warnings]


def assumed(report):
    return " ".join(each.assumed for each in report.assumptions)


def bert(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=32, initializer_range=0.3, pad_token_id=0, **sizes)
    return getattr(transformers, f"BertFor{kind}")(config).eval()


def ragged(count=24, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(3, 28, rng.integers(5, 17)).tolist() for _ in range(count)]


def padded(rows, pad, *, left=False):
    width = max(map(len, rows))
    return np.array(
        [np.pad(row, (width - len(row), 0)[:: 1 if left else -1], constant_values=pad) for row in rows]
    )


@torch.no_grad()
def own_loss(model, rows, labels=None):
    """One padded batch, so that each target weighs the same."""
    ids, targets = torch.tensor(padded(rows, -1)), torch.tensor(padded(labels or rows, -100))
    return model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long(), labels=targets).loss.item()


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
