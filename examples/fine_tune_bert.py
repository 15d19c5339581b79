"""Fine-tune a small BERT with the Hugging Face Trainer on a CSV with the columns text and label.

python examples/fine_tune_bert.py train.csv runs/bert
ontogeny profile runs/bert --train train.csv --test dev.csv
"""

import argparse
import csv
import tempfile
from pathlib import Path

import transformers

from ontogeny._models.saving.trainer_recorder import TrainerRecorder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("run")
    parser.add_argument("--base", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()

    with options.table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    names = list(dict.fromkeys(row["label"] for row in rows))
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.base)
    transformers.set_seed(0)
    # With id2label in its configuration, the model itself says which output is which label.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.base, id2label=dict(enumerate(names))
    )
    data = [
        {**tokenizer(row["text"], truncation=True, max_length=512), "label": names.index(row["label"])}
        for row in rows
    ]
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=options.epochs,
            per_device_train_batch_size=32,
            learning_rate=3e-4,
            save_strategy="no",
        )
        recorder = TrainerRecorder(options.run, per_doubling=1)
        transformers.Trainer(
            model, arguments, train_dataset=data, processing_class=tokenizer, callbacks=[recorder]
        ).train()


if __name__ == "__main__":
    main()
