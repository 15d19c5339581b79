"""Rows of tokens as a model is asked about them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._data.examples import Examples

Rows = Int[np.ndarray, "rows length"]


class Row(NamedTuple):
    ids: Int[np.ndarray, " length"]
    labels: Int[np.ndarray, " length"]
    """IGNORED where there is no target."""


@dataclass(frozen=True)
class Queries:
    inputs: Int[np.ndarray, "rows framed_length"]
    lengths: Int[np.ndarray, " rows"]
    """How much of each input the model is given."""
    outputs: Int[np.ndarray, "rows asked"]
    """The positions of the model's output that are scored."""
    sites: Int[np.ndarray, "rows asked"]
    """The positions, in the original row, that those outputs predict."""
    targets: Int[np.ndarray, "rows asked"]
    weights: Float[np.ndarray, "rows asked"]
    """Each target's part in its row's mean."""

    @classmethod
    def at(cls, mask: Bool[np.ndarray, "rows length"], examples: Examples, shift: int = 0) -> "Queries":
        """About the tokens of `y` that are masked. The output `shift` places earlier predicts each."""
        counts = mask.sum(axis=1, keepdims=True)
        sites = np.argsort(~mask, axis=1, kind="stable")[:, : counts.max()]
        counted = np.arange(sites.shape[1]) < counts
        lengths = np.full(len(mask), mask.shape[1]) if examples.lengths is None else examples.lengths
        targets = np.take_along_axis(examples.y, sites, axis=1) * counted
        return cls(examples.x, lengths, (sites - shift) * counted, sites, targets, counted / counts)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class Passages:
    """Where the targets of some passages stand among those of the rows that hold them."""

    rows: Queries
    """About each distinct row once."""
    own: Queries
    """About the passages."""
    at: tuple[np.ndarray, np.ndarray]
    """For each target of `own` in turn, its place in `rows`."""

    @classmethod
    def of(cls, examples: Examples, own: Queries, shift: int) -> "Passages":
        assert examples.contexts is not None and examples.offsets is not None
        numbers = dict[bytes, int]()
        owners = np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in examples.contexts])
        distinct = examples.contexts[np.unique(owners, return_index=True)[1]]
        passage, slot = np.nonzero(own.weights)
        row, site = owners[passage], examples.offsets[passage] + own.sites[passage, slot]
        labels = np.full((len(distinct), max(map(len, distinct))), -1, np.int32)
        labels[row, site] = own.targets[passage, slot]
        whole = Examples.of_rows(examples.name, list(distinct), list(labels), rows=np.arange(len(labels)))
        return cls(
            Queries.at(labels >= 0, whole, shift), own, (row, (labels >= 0).cumsum(axis=1)[row, site] - 1)
        )

    def by_passage(self, values: np.ndarray) -> np.ndarray:
        """A value for each target of `rows`, arranged as the targets of `own`."""
        found = np.zeros(self.own.weights.shape, values.dtype)
        found[self.own.weights > 0] = values[self.at]
        return found

    def targets_of(self, chosen: Bool[np.ndarray, " passages"]) -> Bool[np.ndarray, "rows asked"]:
        found, is_chosen = np.zeros(self.rows.weights.shape, bool), chosen[np.nonzero(self.own.weights)[0]]
        found[self.at[0][is_chosen], self.at[1][is_chosen]] = True
        return found
