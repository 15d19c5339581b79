"""How much of one set of rows stands, word for word or nearly, in another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from scipy import sparse

CONTEXT_LENGTHS = (0, 1, 2, 4, 8, 16, 32)

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TOKENS_AT_ONCE = 1 << 20
_FILTER_BITS = 22
_BITS_BEYOND_CHANCE = 100
_MOSTLY = 0.8
_DISTANCES_AT_ONCE = 1 << 23
_TYPICAL_NEIGHBOUR = 10
_MOST_ROWS_FOR_NEAR = 30_000
_MOST_ROWS_FOR_ALL_PAIRS = 2048
_TREES, _LEAF = 8, 256


def copied_share(
    rows: Int[np.ndarray, "rows length"], source: Int[np.ndarray, "_ length"], span: int
) -> float:
    """The share of the stretches of `span` tokens in `rows` that also occur within a row of `source`."""
    return float(occurring(rows, source, span).mean())


def occurring(
    rows: Int[np.ndarray, "rows length"], source: np.ndarray, span: int
) -> Bool[np.ndarray, "rows starts"]:
    """Whether the stretch of `span` tokens at each start occurs in `source`, a stream or rows of any size."""
    wanted, places = np.unique(_hashes(rows, span), return_inverse=True)
    found, possible = np.zeros(len(wanted), bool), np.zeros(1 << _FILTER_BITS, bool)
    possible[wanted >> np.uint64(64 - _FILTER_BITS)] = True
    size = max(1, _TOKENS_AT_ONCE // source[:1].size)
    for start in range(0, len(source), size):
        part = (
            source[start : start + size]
            if source.ndim == 2
            else source[None, start : start + size + span - 1]
        )
        if part.shape[1] >= span:
            hashes = _hashes(part, span).ravel()
            hashes = hashes[possible[hashes >> np.uint64(64 - _FILTER_BITS)]]
            at = np.searchsorted(wanted, hashes).clip(max=len(wanted) - 1)
            found[at[wanted[at] == hashes]] = True
    return found[places].reshape(len(rows), -1)


def span_beyond_chance(rows: Int[np.ndarray, "rows length"]) -> int:
    """How many tokens two stretches must share, so that chance does not explain it."""
    shares = np.unique(rows[rows >= 0], return_counts=True)[1] / (rows >= 0).sum()
    return int(np.ceil(_BITS_BEYOND_CHANCE / max(-float(shares @ np.log2(shares)), 1)))


def copied_rows(
    rows: Int[np.ndarray, "rows length"], source: np.ndarray
) -> tuple[Bool[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """Which rows stand whole in `source`, and which for the most part, in stretches too long for chance.

    An id below 0 is no part of its row.
    """
    length = rows.shape[1]
    span = min(length, span_beyond_chance(rows))
    starts = np.pad(occurring(rows, source, span), ((0, 0), (span, span - 1))).cumsum(axis=1)
    covered = starts[:, span:] > starts[:, :-span]
    own = (rows >= 0).sum(axis=1)
    shares = covered.sum(axis=1) / own.clip(min=1)
    return np.where(own < length, shares == 1, occurring(rows, source, length)[:, 0]), shares >= _MOSTLY


def seen_contexts(rows: Int[np.ndarray, "rows length"], source: np.ndarray) -> Int[np.ndarray, "rows length"]:
    """For each token, the index in CONTEXT_LENGTHS of its longest context that occurs in `source`."""
    longest = np.zeros(rows.shape, np.int64)
    for index, span in enumerate(CONTEXT_LENGTHS):
        if 0 < span < rows.shape[1]:
            longest[:, span:][occurring(rows, source, span)[:, :-1]] = index
    return longest


def _hashes(rows: Int[np.ndarray, "rows length"], span: int) -> UInt64[np.ndarray, "rows starts"]:
    """Stretches double in length, so the cost grows with the logarithm of `span`."""
    hashes, length = (rows.astype(np.uint64) + np.uint64(1)) * _MULTIPLIER, 1
    while length < span:
        shift = min(length, span - length)
        hashes = (
            (hashes ^ (hashes >> np.uint64(29)))[:, :-shift] * _MULTIPLIER + hashes[:, shift:]
        ) * _MULTIPLIER
        length += shift
    return hashes


def dominated(points: Float[np.ndarray, "rows width"]) -> bool:
    """Whether a few of many columns hold nearly all the spread, so that rows come close by chance."""
    variances = points[:: 1 + len(points) // 256].var(axis=0, dtype=float)
    return len(variances) >= 8 and variances.sum() ** 2 < 6 * variances @ variances


@dataclass(frozen=True)
class Sketches:
    points: Float[np.ndarray, "rows width"]
    near: float
    """Two rows are near copies below this part of the typical distance to a tenth neighbour."""

    def copies_in(self, source: "Sketches") -> tuple[Bool[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        """Which rows have an exact copy in `source`, and which an exact or a near one."""
        _, distances, typical = _nearest(self.points, source.points, same=False)
        exact = distances <= 1e-5 * float(source.points.std(axis=0).max())
        return exact, exact | (distances < self.near * typical)

    def clusters(self) -> Int[np.ndarray, " rows"] | None:
        """The same number for copies of one row. None without copies, or if the rows take few values."""
        distinct, which = np.unique(self.points, axis=0, return_inverse=True)
        if self.near and 1 < len(distinct) <= _MOST_ROWS_FOR_NEAR:
            nearest, distances, typical = _nearest(distinct, distinct, same=True)
            close = np.flatnonzero(distances < self.near * typical)
            links = sparse.coo_array(
                (np.ones(len(close)), (close, nearest[close])), shape=(len(distinct),) * 2
            )
            which = sparse.csgraph.connected_components(links, directed=False)[1][which]
        return which.astype(np.int64) if len(which) / 20 <= which.max() + 1 < len(which) else None


def _nearest(points: np.ndarray, source: np.ndarray, *, same: bool) -> tuple[np.ndarray, np.ndarray, float]:
    centre = source.mean(axis=0)
    own, others = (
        (each - centre).astype(np.float64 if source.shape[1] < 8 else np.float32) for each in (points, source)
    )
    halves = (others**2).sum(axis=1) / 2
    found, least = np.zeros(len(own), np.int64), np.full(len(own), np.inf)
    for asked, among in _cells(own, others):
        for rows, excess in _excesses(own, others, halves, asked, among, same):
            best = excess.argmin(axis=1)
            values = excess[np.arange(len(rows)), best]
            closer = values < least[rows]
            found[rows[closer]], least[rows[closer]] = among[best[closer]], values[closer]
    rank, sample = (
        min(_TYPICAL_NEIGHBOUR, len(source) - same) - 1,
        np.arange(0, len(own), 1 + len(own) // 256),
    )
    tenths = [
        2 * np.partition(excess, rank, axis=1)[:, rank] + (own[rows] ** 2).sum(axis=1)
        for rows, excess in _excesses(own, others, halves, sample, np.arange(len(others)), same)
    ]
    typical = float(np.sqrt(max(np.median(np.concatenate(tenths)), 0)))
    return found, np.linalg.norm(points - source[found], axis=1), typical


def _excesses(
    own: np.ndarray, others: np.ndarray, halves: np.ndarray, asked: np.ndarray, among: np.ndarray, same: bool
) -> Iterator[tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows among"]]]:
    """Half the squared distances, less a term that is the same along each line. `among` is sorted."""
    candidates, size = others[among].T, 1 + _DISTANCES_AT_ONCE // len(among)
    for start in range(0, len(asked), size):
        rows = asked[start : start + size]
        excess = own[rows] @ candidates
        np.subtract(halves[among], excess, out=excess)
        if same:
            places = np.searchsorted(among, rows).clip(max=len(among) - 1)
            excess[np.flatnonzero(among[places] == rows), places[among[places] == rows]] = np.inf
        yield rows, excess


def _cells(own: np.ndarray, others: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sets of rows of each side that are worth comparing: the leaves of random projection trees.

    All pairs would cost the square of the rows. An exact copy shares every leaf with its source, and a near
    one nearly always shares one.
    """
    everything = np.arange(len(own)), np.arange(len(others))
    if min(len(own), len(others)) <= _MOST_ROWS_FOR_ALL_PAIRS:
        yield everything
        return
    rng, depth = np.random.default_rng(0), int(np.ceil(np.log2(len(others) / _LEAF)))
    for _ in range(_TREES):
        # Mixtures of rows point where the data spreads.
        directions = rng.normal(size=(depth, _LEAF)) @ others[rng.integers(len(others), size=_LEAF)]
        cells = [everything]
        for direction in directions.astype(others.dtype):
            along = own @ direction, others @ direction
            cells = [half for cell in cells for half in _halved(*cell, *along)]
        yield from ((asked, np.sort(among)) for asked, among in cells)


def _halved(
    asked: np.ndarray, among: np.ndarray, own: np.ndarray, others: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    half = len(among) // 2
    among = among[np.argpartition(others[among], half)]
    lower = own[asked] < (others[among[:half]].max() + others[among[half]]) / 2
    return [(asked[lower], among[:half]), (asked[~lower], among[half:])]
