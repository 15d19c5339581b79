"""Numbers and times, however a spreadsheet spelled them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import polars as pl
from jaxtyping import Int

from ontogeny._stats.structure import ranks

Mark = Literal[".", ","]

_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_POINT = r"^[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?$"
_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?$"
_YEAR = 365.25 * 86400e6
_CLOCK = r"(?i)(?:^|[\sT,]+)(\d\d?:\d\d)(?::(\d\d(?:\.\d+)?))?(\s*[ap]m)?\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"


class AmbiguousError(ValueError):
    """The cells can be read in two ways. The arguments are the row, the two readings and the remedy."""


def decimal_mark(cells: pl.Series) -> Mark | None:
    """The mark that more of these cells can only be read with."""
    text = _bare(cells).str.strip_suffix("%")
    point, comma = text.str.contains(_POINT), text.str.contains(_COMMA)
    for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
    return None if for_point == for_comma else "." if for_point > for_comma else ","


def spelled_numbers(cells: pl.Series, usual: Mark | None) -> pl.Series:
    """Null where a cell is no number. The column decides what 1,200 means, or else `usual` does."""
    text, mark = _bare(cells), decimal_mark(cells) or usual
    percent, text = text.str.ends_with("%"), text.str.strip_suffix("%")
    fits = text.str.contains(_COMMA if mark == "," else _POINT)
    if mark is None and (unsure := text.str.contains(",") & fits).any():
        raise AmbiguousError(
            unsure.arg_max(), "its comma may mark thousands or decimals", "Write it with a point."
        )
    text = text.str.replace_all("." if mark == "," else ",", "", literal=True).str.replace(",", ".")
    numbers = text.cast(pl.Float64, strict=False)
    return pl.select(pl.when(fits).then(pl.when(percent).then(numbers / 100).otherwise(numbers))).to_series()


def _bare(cells: pl.Series) -> pl.Series:
    return (
        cells.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"[\s'’\u200b$€£]", "")
        .str.replace("−", "-", literal=True)
        .str.replace(r"^\((.*)\)$", "-${1}")
        .replace(_TRUTHS)
    )


def time_ranks(cells: pl.Series) -> Int[np.ndarray, " rows"] | int:
    """Each time's place in order, or else the first row that holds no time."""
    # Days and minutes repeat, so dateutil sees few cells even of a long column.
    days = cells.str.replace(_CLOCK, " ").str.strip_chars()
    minute, second, half, zone = cells.str.extract_groups(_CLOCK).struct.unnest()
    clocks = _moments(
        "1970-01-01 " + minute.fill_null("0:00") + half.fill_null("") + zone.fill_null(""), "day"
    )
    clocks += (second.cast(pl.Float64).fill_null(0) * 1e6).round().cast(pl.Int64)
    days = days.zip_with(minute.is_null() | (days != ""), pl.Series(["1970-01-01"]))
    readings = [_moments(days, first) + clocks for first in ("day", "month", "year")]
    if not (whole := [times.to_numpy() for times in readings if not times.has_nulls()]):
        return int(min(readings, key=pl.Series.null_count).is_null().arg_max() or 0)
    # Only the order matters, so the readings may differ unless they order the rows differently.
    in_order = [each for each in whole if (np.diff(each) >= 0).all() or (np.diff(each) <= 0).all()]
    # Days that are taken for years run from 2001 to about 2031.
    likely = in_order[:1] or [each for each in whole if not 26 < np.ptp(each) / _YEAR < 31] or whole
    order = ranks(likely[0])
    if all(np.array_equal(each, likely[0]) or np.array_equal(ranks(each), order) for each in likely):
        return order
    raise AmbiguousError(
        0, "its day may come before or after its month or year", "Write dates as YYYY-MM-DD."
    )


def _moments(cells: pl.Series, first: str) -> pl.Series:
    """Microseconds. Null where a date has no year, or dateutil had to put another part `first`."""
    from dateutil.parser import parse

    def moment(cell: str) -> int | None:
        lead = re.match(r"(\d\d?)([/.-])\d\d?\2", cell)
        if first == "year" and lead and len(lead[1]) == 1:
            return None
        part = "day" if lead and lead[2] == "." and first == "month" else first
        order: dict[str, Any] = {"dayfirst": part == "day", "yearfirst": part == "year"}
        with suppress(ValueError, OverflowError):
            time = parse(cell, default=datetime(4, 1, 1, tzinfo=UTC), **order if lead else {})
            if time.year != 4 and (not lead or getattr(time, part) % 100 == int(lead[1])):
                return int(time.timestamp()) * 10**6
        return None

    return cells.replace_strict({cell: moment(cell) for cell in cells.unique()}, return_dtype=pl.Int64)
