"""Which files the user's code reads, so that a cached result is not used after one of them has changed."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from ontogeny._runtime.cache import Arrays, pack_text, unpack_text

_KEY = "__files_read__"
_SYSTEM = ("/proc", "/sys", "/dev", sys.prefix + os.sep + "lib", sys.base_prefix + os.sep + "lib")
_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)
"""For each path, whether it was only read."""


@contextmanager
def noting_files_read(result: Arrays) -> Iterator[None]:
    """Add to `result` the size and date of each file that Python opens in the block only to read it."""
    _install_hook()
    token = _opened.set(opened := dict[str, bool]())
    try:
        yield
    finally:
        _opened.reset(token)
    stamps = {path: _stamp(path) for path, only_read in opened.items() if only_read}
    result[_KEY] = pack_text(json.dumps(stamps))


def is_current(result: Arrays) -> bool:
    """Whether the files that were read for it are as they were."""
    stamps = json.loads(unpack_text(result[_KEY])) if _KEY in result else {}
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0])).absolute()
            if "__pycache__" not in path.parts and not any(map(path.is_relative_to, _SYSTEM)):
                writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
                opened[str(path)] = opened.get(str(path), True) and not writes

    sys.addaudithook(hook)


def _stamp(path: str) -> list[int] | None:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return [found.st_size, found.st_mtime_ns] if Path(path).is_file() else None
