"""Merge a LoRA into its base and save it for serving: in bfloat16 or, with --nf4, in four bits.

python examples/export_model.py runs/lora exports/merged
ontogeny diff runs/lora exports/merged --test test.jsonl --fail-on export_differs
"""

import argparse
import tempfile

import peft
import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", help="a Trainer's checkpoint, or its run for the last one")
    parser.add_argument("folder")
    parser.add_argument("--nf4", action="store_true", help="quantise with bitsandbytes")
    options = parser.parse_args()

    adapter = get_last_checkpoint(options.adapter) or options.adapter
    # Merging in half precision would round small updates away.
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float32)
    model = adapted.merge_and_unload().to(torch.bfloat16)
    if options.nf4:
        bits = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        with tempfile.TemporaryDirectory() as merged:
            model.save_pretrained(merged)
            model = transformers.AutoModelForCausalLM.from_pretrained(merged, quantization_config=bits)
    model.save_pretrained(options.folder)
    transformers.AutoTokenizer.from_pretrained(adapter).save_pretrained(options.folder)


if __name__ == "__main__":
    main()
