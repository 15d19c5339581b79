"""Writes that a reader sees whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ontogeny._errors import file_errors

_REMEDY = "Choose a folder that you can write to, on a disk with free space."


def make_folder(path: Path) -> None:
    with file_errors(path, "create this folder", _REMEDY):
        path.mkdir(parents=True, exist_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with _staged(path) as staging:
        staging.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    # A file name that is not valid Unicode must not cost the user a finished result.
    write_bytes(path, text.encode(errors="replace"))


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` once the block has finished."""
    with _staged(path) as staging:
        staging.mkdir()
        yield staging


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    make_folder(path.parent)
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")
    with file_errors(path, "write here", _REMEDY):
        try:
            yield staging
            for file in [staging] if staging.is_file() else staging.iterdir():
                _flush(file)
            staging.replace(path)
        finally:
            if staging.is_dir():
                shutil.rmtree(staging, ignore_errors=True)
            else:
                staging.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    """Reach the disk before the rename does, so that a power cut leaves no empty file behind."""
    if file.is_file():
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())
