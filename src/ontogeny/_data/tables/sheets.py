"""A table as CSV that a spreadsheet shows as it is."""

import polars as pl

_FORMULA = r"^([\t\r]|\s*[=+@-])"
_NUMBER = r"^-\d+(\.\d+)?$"


def as_sheet(frame: pl.DataFrame, separator: str = ",", *, marked: bool = False) -> bytes:
    """A cell that would run as a formula gets an apostrophe. Excel reads UTF-8 only if it is `marked`."""
    texts = pl.col(pl.String)
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
    safe = frame.with_columns(pl.when(runs).then(texts.str.replace("^", "'")).otherwise(texts))
    # Where a spreadsheet splits at semicolons or tabs, quotes keep a formula inside its cell.
    content = safe.write_csv(
        separator=separator, quote_style="non_numeric" if marked else "necessary", null_value=""
    )
    return content.encode("utf-8-sig" if marked else "utf-8")
