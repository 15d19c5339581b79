"""GGUF files, as llama.cpp and Ollama serve them. transformers unpacks their weights into plain layers."""

import copy
import io
from contextlib import redirect_stderr
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ontogeny._errors import InputError, describe
from ontogeny._models.loading.pretrained import quietly
from ontogeny._models.run import UnreadableError
from ontogeny._runtime.keys import stamp_of

_LIBRARIES = ("gguf", "accelerate")


def load_gguf(path: Path, where: str, dtype: torch.dtype) -> nn.Module:
    """The causal language model in the file."""
    import transformers

    _require_libraries(where)
    options: dict[str, Any] = {"gguf_file": path.name, "dtype": dtype, "trust_remote_code": False}
    if hasattr(transformers, "GgufConfig"):  # Otherwise it may fetch kernels for the packed weights.
        options["quantization_config"] = transformers.GgufConfig(dequantize=True)
    try:
        with quietly(), redirect_stderr(io.StringIO()):  # It draws a bar whatever its settings say.
            config = copy.deepcopy(_config(path, stamp_of(path)))
            model, found = transformers.AutoModelForCausalLM.from_pretrained(
                path.parent, config=config, output_loading_info=True, **options
            )
    except Exception as error:  # transformers has no one exception for a file that it cannot read.
        raise UnreadableError(f"transformers cannot load this GGUF file: {describe(error)}") from error
    if found["missing_keys"]:
        raise UnreadableError(f"{min(found['missing_keys'])!r} is missing from this GGUF file")
    model.config.architectures, model.is_quantized = [type(model).__name__], False
    return model


def gguf_tokenizer(path: Path) -> Any:
    """The tokenizer that the file describes, with its chat template and special tokens."""
    import transformers

    _require_libraries(str(path))
    return transformers.PreTrainedTokenizerFast.from_pretrained(path.parent, gguf_file=path.name)


@lru_cache(maxsize=4)
def _config(path: Path, stamp: tuple[int, ...]) -> Any:
    """Reading it takes seconds, since the whole vocabulary is parsed on the way."""
    import transformers

    return transformers.AutoConfig.from_pretrained(path.parent, gguf_file=path.name, trust_remote_code=False)


def _require_libraries(where: str) -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        cause = f"it is a GGUF file, which needs {' and '.join(missing)}."
        raise InputError(cause, f"Run: pip install {' '.join(missing)}", where)
