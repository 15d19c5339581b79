"""Finding the tokenizer of a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._errors import InputError, describe
from ontogeny._models.loading.gguf import gguf_tokenizer
from ontogeny._models.loading.pretrained import quietly
from ontogeny._models.loading.untrusted import refuse_remote_code, refuse_self_trust
from ontogeny._models.runs.names import is_gguf
from ontogeny._runtime.notes import as_input

_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model")


def find_tokenizer(given: Any, homes: Sequence[Path], *, trust_remote_code: bool) -> Tokenizer | None:
    """The tokenizer that the user gave (a path, a name or an object), or else the first one in `homes`."""
    source = given if given is not None else next(filter(_holds_tokenizer, homes), None)
    if source is None:
        return None
    where = source if isinstance(source, str | os.PathLike) else "--tokenizer"
    try:
        with quietly():
            return Tokenizer(_as_backend(source, trust_remote_code))
    except InputError:
        raise
    except Exception as error:  # The tokenizers library raises bare Exceptions.
        refuse_remote_code(error, where)
        remedy = "Give --tokenizer a folder made by save_pretrained, a tokenizer.json or a model name."
        raise InputError(
            f"no tokenizer could be loaded from it ({describe(error)}).", remedy, where
        ) from error


def _as_backend(source: Any, trust_remote_code: bool) -> Any:
    import tokenizers
    import transformers

    if isinstance(source, tokenizers.Tokenizer):
        return transformers.PreTrainedTokenizerFast(tokenizer_object=source)
    if not isinstance(source, str | os.PathLike):
        return source
    path = as_input(Path(source).expanduser())
    if is_gguf(path):
        return gguf_tokenizer(path)
    if path.is_dir() and not _holds_tokenizer(path):
        # From a bare config.json, AutoTokenizer would build a tokenizer with an empty vocabulary.
        raise FileNotFoundError("the folder has no tokenizer files")
    if (path / "tokenizer.json").is_file() and not (path / "tokenizer_config.json").is_file():
        path /= "tokenizer.json"
    if path.is_file():
        return transformers.PreTrainedTokenizerFast(tokenizer_file=str(path))
    name = str(path if path.exists() else source)
    if not trust_remote_code:
        refuse_self_trust(name, source)
    return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)


def _holds_tokenizer(folder: Path) -> bool:
    return is_gguf(folder) or any(
        (folder / name).is_file() for name in (*_TOKENIZER_FILES, "tokenizer_config.json")
    )
