"""Repeated windows in a stream of symbols of any length, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
from jaxtyping import Int, UInt64

from ontogeny._runtime.cache import Arrays

Hashes = UInt64[np.ndarray, " windows"]
Pieces = Callable[[], Iterable[np.ndarray]]
"""Each call reads the stream from its start."""

BLOCK = 1 << 16
_BASE, _MIXER, _MODULUS = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 1 << 64
_MOST_ANCHORS = 1 << 27
_MOST_CELL_BITS = 26
_MOST_REPEATS = 1 << 18
_FILTER_BITS = 22


def hashes_of(symbols: np.ndarray, width: int) -> Hashes:
    """A polynomial hash of each window. Its high bits are the well mixed ones."""
    count = max(len(symbols) - width + 1, 0)
    powers, inverses = _powers(len(symbols).bit_length())
    sums = np.zeros(len(symbols) + 1, np.uint64)
    np.cumsum((symbols.astype(np.uint64) + np.uint64(1)) * powers[: len(symbols)], out=sums[1:])
    return (sums[width:] - sums[:count]) * inverses[:count]


def most_repeated(pieces: Pieces, width: int, rough_size: int) -> Arrays:
    """The `hashes` of the commonest windows, their `copies` and first `places`, and the stream's `size`.

    One pass counts into a table of fixed size, and a second counts the windows of its fullest cells exactly.
    In a long stream only anchors count: windows that are chosen by their hash, so alike in every copy.
    """
    spacing = 1 + rough_size // _MOST_ANCHORS
    bits = min(rough_size.bit_length() + 2, _MOST_CELL_BITS)
    table, size = np.zeros(1 << bits, np.uint16), 0

    def anchors() -> Iterator[tuple[Hashes, np.ndarray, np.ndarray]]:
        nonlocal size
        for start, hashes in _windows(pieces, width):
            at, size = np.flatnonzero(hashes <= (_MODULUS - 1) // spacing), start + len(hashes) + width - 1
            yield hashes[at], _cells(hashes[at] * np.uint64(spacing), bits), start + at

    for _, cells, _ in anchors():
        np.add.at(table, cells, np.uint16(1))
    fullest = _fullest(table)
    table[:] = 0
    table[fullest] = 1
    found, waiting = [(np.zeros(0, np.uint64), np.zeros(0, int), np.zeros(0, int))], 0
    for hashes, cells, places in anchors():
        hit = np.flatnonzero(table[cells])
        found.append((hashes[hit], np.ones(len(hit), int), places[hit]))
        if (waiting := waiting + len(hit)) > 4 * _MOST_REPEATS:
            found, waiting = [_summed(found)], 0
    hashes, copies, places = _summed(found)
    order = np.lexsort((places, -copies))[: (copies > 1).sum()]
    return {"hashes": hashes[order], "copies": copies[order], "places": places[order], "size": np.array(size)}


def occurrences(pieces: Pieces, width: int, wanted: Hashes) -> Int[np.ndarray, " windows"]:
    distinct, inverse = np.unique(wanted, return_inverse=True)
    counts, possible = np.zeros(len(distinct), int), np.zeros(1 << _FILTER_BITS, bool)
    possible[_cells(distinct, _FILTER_BITS)] = True
    for _, hashes in _windows(pieces, width):
        likely = np.sort(hashes[possible[_cells(hashes, _FILTER_BITS)]])
        at = np.searchsorted(distinct, likely) % max(len(distinct), 1)
        np.add.at(counts, at[distinct[at] == likely], 1)
    return counts[inverse]


def _windows(pieces: Pieces, width: int) -> Iterator[tuple[int, Hashes]]:
    """Block by block, each with its place in the stream."""
    held, size, start = list[np.ndarray](), 0, 0
    for piece in pieces():
        held.append(piece)
        if (size := size + len(piece)) >= BLOCK:
            block = np.concatenate(held)
            yield start, hashes_of(block, width)
            start += size - width + 1
            held, size = [block[size - width + 1 :]], width - 1
    if held:
        yield start, hashes_of(np.concatenate(held), width)


@cache
def _powers(bits: int) -> tuple[Hashes, Hashes]:
    up, down = (np.full(1 << bits, each, np.uint64).cumprod() for each in (_BASE, pow(_BASE, -1, _MODULUS)))
    return up, down * np.uint64(_MIXER)


def _cells(hashes: Hashes, bits: int) -> np.ndarray:
    return (hashes >> np.uint64(64 - bits)).view(np.int64)


def _fullest(table: np.ndarray) -> np.ndarray:
    kept, least = np.zeros(0, int), 1
    for start in range(0, len(table), 4 * _MOST_REPEATS):
        kept = np.r_[kept, start + np.flatnonzero(table[start : start + 4 * _MOST_REPEATS] > least)]
        if len(kept) > _MOST_REPEATS:
            kept = kept[np.argsort(table[kept], kind="stable")[-_MOST_REPEATS:]]
            least = table[kept[0]]
    return kept


def _summed(found: list[tuple[Hashes, np.ndarray, np.ndarray]]) -> tuple[Hashes, np.ndarray, np.ndarray]:
    hashes, copies, places = map(np.concatenate, zip(*found, strict=True))
    distinct, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return distinct, np.bincount(inverse, copies).astype(int), places[first]
