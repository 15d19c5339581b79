"""Folders beside --out for what holds the user's data, so that it is not shared with the report."""

import os
from pathlib import Path

from ontogeny._errors import file_errors
from ontogeny._runtime.atomic import REMEDY, is_staging, make_folder, write_text

CACHE, WITHHELD = ".ontogeny_cache", ".ontogeny_private"


def beside(out: Path, name: str) -> Path:
    return Path(os.path.abspath(out)).parent / name  # noqa: PTH100 (resolve would follow a link)


def make_private(folder: Path) -> None:
    """Create a folder that only its owner can open and that git ignores. The user's own stays as it is."""
    make_folder(folder.parent)
    with file_errors(folder, "create this folder", REMEDY):
        # A command that was killed here left a private folder with at most half a .gitignore in it.
        is_new = not folder.exists() or (is_private(folder) and all(map(is_staging, folder.iterdir())))
        folder.mkdir(mode=0o700, exist_ok=True)
    if is_new:
        write_text(folder / ".gitignore", "*\n", private=True)


def is_private(folder: Path) -> bool:
    return not folder.stat().st_mode & 0o077


def can_be_own(folder: Path) -> bool:
    """Whether the folder belongs to this user, or could be created by them."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    is_another_s = nearest == folder and hasattr(os, "geteuid") and folder.lstat().st_uid != os.geteuid()
    return not is_another_s and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def withheld_from(out: Path) -> Path:
    """The folder for what --redact keeps out of `out` and cannot be computed again."""
    return beside(out, WITHHELD) / Path(os.path.abspath(out)).name  # noqa: PTH100
