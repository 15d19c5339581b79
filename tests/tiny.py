"""Tiny Hugging Face models and tokenizers, built from configurations."""

from pydoc_data.topics import topics

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, processors

CHARACTERS = " abcdefghijklmnopqrstuvwxyz.\n"
TEXT = "".join(character for character in topics["specialnames"].lower() if character in CHARACTERS)[:12_000]
START, END = len(CHARACTERS), len(CHARACTERS) + 1

_SHARED = {"vocab_size": 32, "bos_token_id": START, "eos_token_id": END, "pad_token_id": None}
_SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 32,
}
_CONFIGS = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32},
    "gpt_neox": _SIZES,
    "cohere": _SIZES | {"num_key_value_heads": 2, "logit_scale": 0.5},
    "gemma2": _SIZES | {"num_key_value_heads": 2, "head_dim": 8, "final_logit_softcapping": 2.0},
}


def language_model(kind="gpt2", seed=0):
    """The weights are large, so that a wrong logit shows in the loss."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.3, **_SHARED, **_CONFIGS[kind])
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def tokenizer(*, adds_start=False):
    vocabulary = {character: index for index, character in enumerate([*CHARACTERS, "<s>", "</s>"])}
    backend = Tokenizer(models.BPE(vocabulary, merges=[]))
    backend.decoder = decoders.Fuse()
    if adds_start:
        backend.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", START)]
        )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
