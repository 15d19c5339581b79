"""Writes that a reader sees whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ontogeny._errors import file_errors

REMEDY = "Choose a folder that you can write to, on a disk with free space."

_STAGING = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")


def make_folder(path: Path) -> None:
    with file_errors(path, "create this folder", REMEDY):
        path.mkdir(parents=True, exist_ok=True)


def write_bytes(path: Path, content: bytes, *, private: bool = False) -> None:
    """Only its owner can read a `private` file."""
    write_together({path: content})
    if private:
        with suppress(OSError):  # Some file systems have no permissions.
            path.chmod(0o600)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    write_bytes(path, encoded(text), private=private)


def encoded(text: str) -> bytes:
    # A file name that is not valid Unicode must not cost the user a finished result.
    return text.encode(errors="replace")


def write_together(contents: Mapping[Path, bytes], *, removing: Iterable[Path] = ()) -> None:
    """Nothing changes until all is on the disk. Then `removing` goes, and the files appear in order."""
    with ExitStack() as stack:
        staged = {path: stack.enter_context(_staging(path)) for path in contents}
        for path, staging in staged.items():
            with file_errors(path, "write here", REMEDY):
                _fill(staging, contents[path])
        for path in removing:
            with file_errors(path, "remove this file", REMEDY):
                path.unlink(missing_ok=True)
        for path, staging in staged.items():
            with file_errors(path, "write here", REMEDY):
                try:
                    staging.replace(path)
                except FileNotFoundError:  # Another command that shares the folder has swept it.
                    _fill(staging, contents[path])
                    staging.replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` once the block has finished."""
    with _staging(path) as staging, file_errors(path, "write here", REMEDY):
        staging.mkdir()
        yield staging
        for file in filter(Path.is_file, staging.iterdir()):
            _flush(file)
        staging.replace(path)


def is_staging(path: Path) -> bool:
    return _STAGING.fullmatch(path.name) is not None


def sweep(folder: Path, pattern: str = "*") -> None:
    """Remove the half-written files that a killed command left among those that match."""
    for file in filter(is_staging, folder.glob(pattern)):
        with suppress(OSError):
            file.unlink()


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    make_folder(path.parent)
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):
            staging.unlink()


def _fill(staging: Path, content: bytes) -> None:
    staging.write_bytes(content)
    with suppress(FileNotFoundError):
        _flush(staging)


def _flush(file: Path) -> None:
    """Reach the disk before the rename does, so that a power cut leaves no empty file behind."""
    with file.open("r+b") as handle:
        os.fsync(handle.fileno())
