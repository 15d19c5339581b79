"""Where a command keeps its work."""

import functools
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from ontogeny._commands.report import Report, as_file
from ontogeny._runtime.atomic import make_folder, sweep
from ontogeny._runtime.cache import NO_CACHE, Cache
from ontogeny._runtime.notes import Command, noted
from ontogeny._runtime.out_folder import ALWAYS_WRITTEN, PAGE, RELABEL, RESULT, check_free, holds
from ontogeny._schema.base import Assumption, Notice, Provenance
from ontogeny._schema.options import Options

Folder = str | os.PathLike[str]
AnyReport = TypeVar("AnyReport", bound=Report)


def open_out(out: Folder | None) -> None:
    """A folder that cannot be written, or has a file in the way, is refused now, before the long work."""
    if out is not None:
        folder = Path(out).expanduser()
        make_folder(folder)
        own = [name for command in noted(Command) for name in ALWAYS_WRITTEN.get(command.name, ())]
        sheets = [f"{RELABEL}.csv" for command in noted(Command) if command.name == "profile"]
        check_free(folder, [RESULT, PAGE, *own, *sheets])


def delivered(report: AnyReport, out: Folder | None) -> AnyReport:
    """With the notes that were taken on the way, and saved if there is an `out`."""
    notes = {"warnings": (*noted(Notice), *report.warnings), "assumptions": noted(Assumption)}
    report._result = report._result.model_copy(update=notes)
    # Drawing takes longer than all the rest of a command whose work is cached.
    if out is not None and not holds(Path(out).expanduser(), as_file(report)):
        report.save(out)
    return report


def cache_in(out: Folder | None, cache: Folder | None) -> Cache:
    if cache is None:
        return NO_CACHE if out is None else Cache(Path(out, "cache").expanduser())
    return Cache(Path(cache).expanduser())


def open_cache(out: Folder | None, cache: Folder | None) -> Cache:
    store = cache_in(out, cache)
    open_out(out)
    if store.folder is not None:
        make_folder(store.folder)
        if cache is not None:  # The one inside `out` is swept with it.
            sweep(store.folder, "*/*")
    return store


def provenance_of(options: Options, resolved: dict[str, Any], hashes: dict[str, str]) -> Provenance:
    """`resolved` holds the values that the defaults came to. Nothing here depends on the clock."""
    return Provenance(
        versions=_versions(),
        seed=options.seed,
        settings=options.model_dump(exclude={"seed"}) | resolved,
        hashes=hashes,
    )


@functools.cache
def _versions() -> dict[str, str]:
    names = ("ontogeny", "numpy", "scipy", "torch", "transformers")
    return {name: version(name) for name in names} | {"python": platform.python_version()}
