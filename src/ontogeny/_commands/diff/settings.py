"""The settings, beside the weights, that decide how a model is served."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from ontogeny._commands.diff.schema import SettingChange
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.generating import generator_in
from ontogeny._runtime.keys import key_of

TEMPLATE, STOP_TOKENS = "chat_template", "eos_token_id"
SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")
OF_TOKENIZER = (TEMPLATE, *SPECIAL_TOKENS[:3], "added_at_start", "added_at_end", "vocabulary", "tokenization")
"""Those that can change the ids of a row."""
SAMPLING = {
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "min_p": None,
    "typical_p": 1.0,
}
DECODING = {
    "num_beams": 1,
    "length_penalty": 1.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": None,
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "bad_words_ids": None,
    "forced_bos_token_id": None,
    "decoder_start_token_id": None,
}
"""With their defaults. These change an answer without any randomness."""
_IN_GGUF = (TEMPLATE, "eos_token", "added_at_start", "added_at_end", "vocabulary", STOP_TOKENS, "rope_theta")
"""A GGUF file stores no others, or transformers does not read them from it."""
_SAMPLE_TEXT = "The  quick fox's 12345 naïve\n\n\tjumps, (x += 1.5); 你好 🙂"


def settings_of(predictor: Predictor, tokenizer: Tokenizer | None) -> dict[str, Any]:
    """By name. What a model does not have, such as a tokenizer, is left out."""
    config = getattr(predictor.model, "config", None)
    config = config.get_text_config() if config and hasattr(config, "get_text_config") else None
    found = dict(_of_tokenizer(tokenizer, getattr(config, "vocab_size", np.inf))) if tokenizer else {}
    if model := generator_in(predictor):
        own = model.generation_config
        found[STOP_TOKENS] = [] if own.eos_token_id is None else sorted(np.ravel(own.eos_token_id).tolist())
        for name, usual in (SAMPLING | DECODING | {"max_new_tokens": None, "stop_strings": None}).items():
            found[name] = usual if getattr(own, name, None) is None else getattr(own, name)
    return to_jsonable_python(found | _rotary(config), fallback=str)


def differences(old: dict[str, Any], new: dict[str, Any], *, has_gguf: bool) -> list[SettingChange]:
    """Among the settings that both models have."""
    names = [name for name in old if name in new and (name in _IN_GGUF or not has_gguf)]
    return [
        SettingChange(name=name, old=old[name], new=new[name]) for name in names if old[name] != new[name]
    ]


def served_prompt(tokenizer: Tokenizer | None) -> str | None:
    """What the chat template makes of one question. None without a template that works."""
    with suppress(Exception):  # A template may raise anything.
        turn = {"role": "user", "content": "Hello"}
        return tokenizer.backend.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)  # type: ignore[union-attr]
    return None


def _of_tokenizer(tokenizer: Tokenizer, size: float) -> Iterator[tuple[str, Any]]:
    """Tokens beyond the `size` of the model's embedding do not count."""
    backend = tokenizer.backend
    yield from ((name, getattr(backend, name, None)) for name in (TEMPLATE, *SPECIAL_TOKENS))
    yield "added_at_start", backend.convert_ids_to_tokens(list(tokenizer.prefix))
    yield "added_at_end", backend.convert_ids_to_tokens(list(tokenizer.suffix))
    # llama.cpp fills the vocabulary up to the size of the embedding with tokens such as [PAD151665].
    tokens = sorted(
        (at, token) for token, at in backend.get_vocab().items() if at < size and token != f"[PAD{at}]"
    )
    yield "vocabulary", f"{len(tokens):,} tokens, digest {key_of(repr(tokens))[:8]}"
    with suppress(Exception):  # A small vocabulary may refuse the text.
        ids = backend(_SAMPLE_TEXT, add_special_tokens=False)["input_ids"]
        yield "tokenization", f"{len(ids)} tokens for a sample text, digest {key_of(ids)[:8]}"


def _rotary(config: Any) -> dict[str, Any]:
    """transformers 5 keeps the base among the scaling's parameters, and version 4 beside them."""
    scaling = dict(getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {})
    theta = scaling.pop("rope_theta", None) or getattr(config, "rope_theta", None)
    if not (theta or scaling):
        return {}
    scaling = {name: value for name, value in scaling.items() if value != "default"}
    # A GGUF file stores the base in float32.
    return {"rope_theta": theta and float(np.float32(theta)), "rope_scaling": scaling or None}
