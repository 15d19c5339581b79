"""Train a small BERT to tag words, on JSON Lines with the lists tokens and tags.

python examples/fine_tune_tagger.py train.jsonl runs/tagger
ontogeny profile runs/tagger --train train.jsonl --test test.jsonl
"""

import argparse
import json
import tempfile
from pathlib import Path

import transformers

from ontogeny._models.saving.trainer_recorder import TrainerRecorder

IGNORED = -100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("run")
    parser.add_argument("--base", help="A model to start from. By default a new one.")
    parser.add_argument("--steps", type=int, default=512)
    options = parser.parse_args()

    with options.sentences.open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    names = sorted({tag for row in rows for tag in row["tags"]})
    transformers.set_seed(0)
    # With id2label in its configuration, the model itself says which output is which tag.
    tokenizer, model = start(options.base, rows, dict(enumerate(names)))
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            max_steps=options.steps,
            per_device_train_batch_size=16,
            learning_rate=3e-4 if options.base else 3e-3,
            save_strategy="no",
        )
        transformers.Trainer(
            model,
            arguments,
            transformers.DataCollatorForTokenClassification(tokenizer),
            [encoded(row, tokenizer, names) for row in rows],
            processing_class=tokenizer,
            callbacks=[TrainerRecorder(options.run, per_doubling=1)],
        ).train()


def start(base, rows, id2label):
    kind = transformers.AutoModelForTokenClassification
    if base:
        return transformers.AutoTokenizer.from_pretrained(base), kind.from_pretrained(base, id2label=id2label)
    texts = [" ".join(row["tokens"]) for row in rows]
    tokenizer = transformers.BertTokenizer(do_lower_case=False).train_new_from_iterator(texts, 2000)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        id2label=id2label,
    )
    return tokenizer, kind.from_config(config)


def encoded(row, tokenizer, names):
    """A word's tag sits on its first piece."""
    pieces = tokenizer(row["tokens"], is_split_into_words=True, truncation=True, max_length=512)
    words = pieces.word_ids()
    labels = [
        IGNORED if word in (None, before) else names.index(row["tags"][word])
        for before, word in zip([None, *words], words, strict=False)
    ]
    return {**pieces, "labels": labels}


if __name__ == "__main__":
    main()
