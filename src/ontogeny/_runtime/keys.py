"""Keys that change whenever the content behind them does."""

import hashlib
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np


def key_of(*parts: object) -> str:
    """A digest of arrays, bytes, and values whose repr is their content. Containers may nest."""
    digest = hashlib.sha256()
    for part in map(_content, parts):
        if isinstance(part, np.ndarray) and part.dtype == object:
            header, body = "objects", key_of(*part.tolist()).encode()
        elif isinstance(part, np.ndarray):
            header, body = f"array{part.dtype.str}{part.shape}", part.tobytes()
        elif isinstance(part, list | tuple):
            header, body = "sequence", key_of(*part).encode()
        elif isinstance(part, bytes):
            header, body = "bytes", part
        else:
            header, body = "value", repr(part).encode()
        digest.update(f"{header}:{len(body)}:".encode())
        digest.update(body)
    return digest.hexdigest()


def _content(part: Any) -> object:
    """A thing may know its own `key()`. A dataclass is its name and the fields that it is compared by."""
    if callable(getattr(part, "key", None)):
        return part.key()
    if is_dataclass(part):
        return [type(part).__name__, *(getattr(part, each.name) for each in fields(part) if each.compare)]
    return list(part.items()) if isinstance(part, dict) else part


def files_key(paths: Iterable[Path]) -> str:
    """A digest of what the files hold, in the given order. Their names and dates play no part."""
    digests = []
    for path in paths:
        with path.open("rb") as handle:
            digests.append(hashlib.file_digest(handle, "sha256").hexdigest())
    return key_of(digests)


@cache
def code_key() -> str:
    """A digest of Ontogeny's own source, so that an upgrade never reads stale numbers."""
    return files_key(sorted(Path(__file__).parent.parent.rglob("*.py")))
