"""Train a small GPT with the Hugging Face Trainer, saving checkpoints at log-spaced steps.

python examples/train_with_trainer.py train.txt runs/gpt
ontogeny profile runs/gpt --train train.txt --test valid.txt
"""

import argparse
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

LENGTH = 64


class SaveLogSpaced(transformers.TrainerCallback):
    """Ask for a checkpoint at steps 1, 2, 3, 4, 6, 8, 11, ... and at the end."""

    steps = frozenset(round(2 ** (n / 2)) for n in range(64))

    def on_step_end(self, args, state, control, **kwargs):
        control.should_save = state.global_step in self.steps or state.global_step == state.max_steps


def trainer_for(text, run, steps=2000, seed=0):
    lines = text.read_text(encoding="utf-8").splitlines(keepends=True)
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(lines, vocab_size=500, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
    ids = torch.tensor([token for line in pieces.encode_batch(lines) for token in line.ids])
    rows = ids[: len(ids) // LENGTH * LENGTH].view(-1, LENGTH)

    transformers.set_seed(seed)
    config = transformers.GPTNeoXConfig(
        vocab_size=len(tokenizer),
        hidden_size=96,
        intermediate_size=384,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=LENGTH,
    )
    arguments = transformers.TrainingArguments(
        run,
        max_steps=steps,
        per_device_train_batch_size=32,
        learning_rate=3e-3,
        warmup_steps=50,
        save_strategy="no",
        dataloader_pin_memory=False,
        seed=seed,
    )
    return transformers.Trainer(
        transformers.GPTNeoXForCausalLM(config),
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        data_collator=transformers.default_data_collator,
        processing_class=tokenizer,
        callbacks=[SaveLogSpaced()],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("run")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    trainer_for(options.text, options.run, options.steps, options.seed).train()


if __name__ == "__main__":
    main()
