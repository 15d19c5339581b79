"""The names that the `datasets` library stores with a column of class codes."""

import json
import os
from contextlib import suppress
from typing import Any

import polars as pl

from ontogeny._data.files.data_sets import opened
from ontogeny._data.files.reading import existing_path, kind_of
from ontogeny._data.records import shards_in


def class_label_names(data: Any, role: str, column: str | None) -> tuple[str, ...]:
    """The names of the column's `ClassLabel`, in a data set or its Parquet files. Empty if it has none."""
    data = opened(data, role)
    if not isinstance(data, str | os.PathLike):
        features = getattr(getattr(data, "info", None), "features", None) or {}
        return tuple(getattr(features.get(column), "names", None) or ())
    file = next(iter(shards_in(data, role)), existing_path(data, role))
    if kind_of(file) == ".parquet":
        with suppress(KeyError, TypeError, ValueError, OSError, pl.exceptions.PolarsError):
            stored = json.loads(pl.read_parquet_metadata(file)["huggingface"])
            return tuple(map(str, stored["info"]["features"][column]["names"]))
    return ()
