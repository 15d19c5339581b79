"""Rows that a column of ids ties together, though the user named no groups."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from ontogeny._data.tables.columns import Table, codes_of, plain_name
from ontogeny._stats.intervals import FEWEST_GROUPS
from ontogeny._stats.structure import all_equal, ranks

_ID = re.compile(
    r"(^| )(id|ids|idx|index|uid|uuid|guid|qid|hash)$|^id "
    r"|^(doc|document|question|prompt|problem|item|example"
    r"|patient|subject|user|speaker|author|session)( ?id)?$"
)
_KIND = re.compile(r"label|class|categor|target|answer|pred|model|fold|split|skill")
"""Such ids name kinds of row, not a sample of groups."""
_MOST_COLUMNS = 20


def repeated_ids(
    table: Table,
    values: Sequence[Float[np.ndarray, " rows"]],
    used: Collection[str | None],
    rows: np.ndarray | slice = slice(None),
) -> tuple[str, Int[np.ndarray, " rows"]] | None:
    """The column and its groups. Its name only suggests a column: rows with one id must also score alike."""
    found = []
    for column in [name for name in table.columns if name not in used and _names_rows(table, name)][
        :_MOST_COLUMNS
    ]:
        cells = table.texts(column)
        if (cells == "").any() or not FEWEST_GROUPS <= cells.n_unique() < len(cells):
            continue
        groups = ranks(codes_of(cells)[0][rows])
        found.append((max(_design_effect(each, groups) for each in values), column, groups))
    effect, column, groups = max(found, key=lambda each: each[0], default=(1, "", np.zeros(0, int)))
    return (column, groups) if effect > 1.1 else None


def _names_rows(table: Table, column: str) -> bool:
    words = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", column))
    kind = table.columns[column]
    return (
        bool(_ID.search(words)) and not _KIND.search(words) and (kind.is_numeric() or kind.to_python() is str)
    )


def _design_effect(values: Float[np.ndarray, " rows"], groups: Int[np.ndarray, " rows"]) -> float:
    """The variance of the mean over that for independent rows, if that is clear beyond chance. Else 1."""
    if all_equal(values):
        return 1.0
    sizes, residuals = np.bincount(groups), (values - values.mean()) / values.std()
    sums, rows = np.bincount(groups, residuals), len(values)
    if len(sizes) == rows:
        return 1.0
    # The share of the variance between groups follows a beta law for independent rows, as in an F test.
    between = min(float(sums**2 @ (1 / sizes)) / rows, 1)
    clear = special.betainc((len(sizes) - 1) / 2, (rows - len(sizes)) / 2, between) > 0.999
    return float(sums @ sums) / rows if clear else 1.0
