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
