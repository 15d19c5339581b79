"""A private, disposable store of named arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from ontogeny._runtime.atomic import write_bytes
from ontogeny._runtime.keys import code_key, key_of

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Cache:
    folder: Path | None
    """None keeps nothing."""

    def fetch(self, kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays. An entry that is absent or damaged is computed and stored first."""
        arrays = self.get(kind, key)
        if arrays is None:
            arrays = compute()
            self.put(kind, key, arrays)
        return arrays

    def get(self, kind: str, key: str) -> Arrays | None:
        try:
            return None if self.folder is None else load_file(self.folder / _name(kind, key))
        except (OSError, SafetensorError):
            return None

    def put(self, kind: str, key: str, arrays: Arrays) -> None:
        if self.folder is not None:
            content = save({name: np.asarray(array, order="C") for name, array in arrays.items()})
            write_bytes(self.folder / _name(kind, key), content)


NO_CACHE = Cache(None)


def _name(kind: str, key: str) -> str:
    return f"{kind}/{key_of(code_key(), key)[:32]}.safetensors"


def pack_text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), dtype=np.uint8)


def unpack_text(array: np.ndarray) -> str:
    return array.tobytes().decode()
