"""Arguments that may be given in several forms."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ontogeny._data.text.tokens import Data
from ontogeny._errors import InputError


def listed(sources: Any) -> list[Any]:
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def named_evals(evals: Mapping[str, Data] | Sequence[str] | None) -> dict[str, Data]:
    """The command line gives NAME=FILE. A bare file is named by its stem."""
    if isinstance(evals, Mapping):
        return {str(name): data for name, data in evals.items()}
    named: dict[str, Data] = {}
    for each in listed(evals):
        if not isinstance(each, str | os.PathLike):
            raise InputError("Each of `evals` needs a name.", "Give a dictionary from names to data.")
        name, _, file = (
            str(each).partition("=") if "=" in str(each) and not Path(each).exists() else ("", "", str(each))
        )
        if (name := name or Path(file).name.partition(".")[0]) in named:
            raise InputError(
                f"Two sets of --eval are called {name!r}.", "Name each, as in --eval wiki=valid.txt."
            )
        named[name] = file
    return named
