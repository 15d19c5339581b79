"""Equal keys, gathered so that `embedding_bag` can sum over each group."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor


class Groups(NamedTuple):
    keys: Int[Tensor, " groups"]
    """In ascending order. On an accelerator a key comes once for each member, and its repeats are empty."""
    starts: Int[Tensor, " groups"]
    members: Int[Tensor, " members"]
    """Where each stood among the keys given: those of the first group first."""
    homes: Int[Tensor, " members"]
    """The group of each of the keys given."""


def grouped(keys: Int[Tensor, " members"]) -> Groups:
    return _by_numpy(keys) if keys.is_cpu else _of_fixed_size(keys)


def _by_numpy(keys: Tensor) -> Groups:
    """NumPy's sorts are vectorised, and torch's are not."""
    members = keys.numpy().argsort()
    ascending, homes = keys.numpy()[members], np.empty_like(members)
    first = np.concatenate([[True], ascending[1:] != ascending[:-1]])
    starts = np.flatnonzero(first)
    homes[members] = first.cumsum() - 1
    return Groups(*map(torch.from_numpy, (ascending[starts], starts, members, homes)))


def _of_fixed_size(keys: Tensor) -> Groups:
    """To learn how many keys are distinct, the host would have to wait for the device."""
    ascending, members = keys.sort(stable=True)
    places = torch.arange(len(keys), device=keys.device)
    first = torch.searchsorted(ascending, ascending) == places
    starts = torch.where(first, places, torch.searchsorted(ascending, ascending, right=True))
    return Groups(ascending, starts, members, torch.searchsorted(ascending, keys))
