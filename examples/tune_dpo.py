"""Tune a small chat model with DPO and LoRA, on JSON Lines with the fields prompt, chosen and rejected.

python examples/tune_dpo.py pairs.jsonl runs/dpo
ontogeny profile runs/dpo --train pairs.jsonl --test held-out-pairs.jsonl
"""

import argparse

import datasets
import peft
import torch
import transformers
import trl


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("run")
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--beta", type=float, default=0.1)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    options = parser.parse_args()

    transformers.set_seed(0)
    settings = trl.DPOConfig(
        options.run,
        beta=options.beta,
        learning_rate=options.learning_rate,
        max_steps=options.steps,
        per_device_train_batch_size=4,
        logging_steps=5,
        save_steps=max(1, options.steps // 6),
        save_only_model=True,
        bf16=torch.cuda.is_available(),
    )
    trl.DPOTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(options.base, dtype=torch.float32),
        args=settings,
        train_dataset=datasets.Dataset.from_json(options.pairs),
        processing_class=transformers.AutoTokenizer.from_pretrained(options.base),
        peft_config=peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear"),
    ).train()


if __name__ == "__main__":
    main()
