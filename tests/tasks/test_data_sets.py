"""A data set, its folder and a loader read like the same rows in a file."""

import datasets
import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler

from tests.tasks.cases import assumed, losses, own_loss, profile, ragged, write_lines
from tests.tiny import TEXT, language_model, tokenizer

TEXTS = [TEXT[at : at + 20] for at in range(0, 800, 20)]
NUMBERS = np.random.default_rng(0).normal(size=(40, 2)).tolist()


def case(kind):
    """A model, its records and its options."""
    torch.manual_seed(0)
    if kind == "table":
        return nn.Linear(2, 2), [{"a": a, "b": b, "label": int(a > 0)} for a, b in NUMBERS], {}
    if kind == "labelled text":
        model = transformers.GPT2ForSequenceClassification(language_model().config).eval()
        model.config.pad_token_id = 31
        return (
            model,
            [{"text": text, "label": int("e" in text[:5])} for text in TEXTS],
            {"tokenizer": tokenizer()},
        )
    records = {
        "text": [{"text": text} for text in TEXTS],
        "pairs": [{"prompt": text[:8], "completion": text[8:]} for text in TEXTS],
        "ids": [{"input_ids": row} for row in ragged(40)],
    }[kind]
    return language_model(), records, {"tokenizer": tokenizer(), "length": 16}


@pytest.mark.parametrize("kind", ["text", "pairs", "ids", "table", "labelled text"])
def test_every_holder_of_rows_gives_the_files_losses(kind, tmp_path):
    model, records, options = case(kind)
    sides = {"train": records[:24], "test": records[24:]}
    split = datasets.DatasetDict(
        train=datasets.Dataset.from_list(sides["train"]), validation=datasets.Dataset.from_list(sides["test"])
    )
    split.save_to_disk(tmp_path / "saved")
    for side, rows in sides.items():
        (tmp_path / side).mkdir()
        write_lines(tmp_path / side / "0.jsonl", rows[:9]), write_lines(tmp_path / side / "1.jsonl", rows[9:])

    def measured(train, test=None, **more):
        first = profile(model, train=train, test=test, **options, **more).runs[0].checkpoints[0]
        return first.train_loss, first.test_loss

    expected = pytest.approx(
        measured(*(write_lines(tmp_path / f"{side}.jsonl", rows) for side, rows in sides.items())), abs=1e-6
    )
    assert measured(split) == expected
    assert measured(tmp_path / "saved") == expected
    assert measured(tmp_path / "saved" / "train", split["validation"].with_format("torch")) == expected
    assert (
        measured(DataLoader(split["train"], shuffle=True), split["validation"].to_iterable_dataset())
        == expected
    )
    assert (
        measured(
            tmp_path / "train", tmp_path / "test", label_column="label" if "label" in records[0] else None
        )
        == expected
    )


def test_validation_is_preferred_and_hidden_labels_are_passed_over():
    model, records, _ = case("table")
    rows = datasets.Dataset.from_list(records).cast_column("label", datasets.ClassLabel(num_classes=2))
    split = datasets.DatasetDict(train=rows, test=rows, validation=rows)
    assert "For --test, the split 'validation'" in assumed(profile(model, train=split))
    split["validation"] = rows.map(lambda row: {"label": -1})
    assert "For --test, the split 'test'" in assumed(profile(model, train=split))


def test_a_loader_brings_its_subset_and_its_collators_labels():
    model, rows = language_model(), ragged()

    def collate(items):
        ids = torch.tensor(items)
        return {"input_ids": ids, "labels": ids.where(torch.arange(ids.shape[1]) > 2, -100)}

    loader = DataLoader(rows, sampler=SubsetRandomSampler(range(10, 24)), collate_fn=collate)
    expected = own_loss(model, rows[10:], [[-100] * 3 + row[3:] for row in rows[10:]])
    assert losses(profile(model, test=loader)) == pytest.approx([expected], abs=1e-4)


def test_trls_mask_of_the_completion_stands_for_labels():
    model, rows = language_model(), ragged()
    data = [{"input_ids": row, "completion_mask": [0] * 3 + [1] * (len(row) - 3)} for row in rows]
    expected = own_loss(model, rows, [[-100] * 3 + row[3:] for row in rows])
    assert losses(profile(model, test=data)) == pytest.approx([expected], abs=1e-4)
