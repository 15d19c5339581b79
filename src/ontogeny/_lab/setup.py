"""What every experiment is given, and the helpers with which it states its outcome."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from ontogeny._commands.lab.schema import Claim
from ontogeny._errors import InputError
from ontogeny._schema.options import Options


@dataclass(frozen=True)
class Setup:
    quick: bool
    seed: int
    device: torch.device
    progress: bool
    variant: str | None = None
    data: Sequence[Any] = ()
    train: Any = None
    model: Any = None
    label_column: str | None = None

    def check(self, variants: Collection[str] = (), files: Collection[int] = (0,), remedy: str = "") -> None:
        """`files` are the counts of --data that the experiment can take."""
        if self.variant is not None and self.variant not in variants:
            raise InputError(f"There is no variant {self.variant!r}.", f"Choose among {', '.join(variants)}.")
        if len(self.data) not in files:
            raise InputError(f"--data was given {len(self.data)} times.", remedy or "Leave it out.")


def increasing(values: Sequence[float | None]) -> bool:
    return all(
        first is not None and second is not None and first < second for first, second in pairwise(values)
    )


def finite(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)


def between(
    claim: str,
    measured: float | Sequence[float | None] | np.ndarray | None,
    low: float = -math.inf,
    high: float = math.inf,
) -> Claim:
    """It holds if every measured value lies in the range."""
    values = [
        finite(value) for value in (measured if isinstance(measured, Sequence | np.ndarray) else [measured])
    ]
    expected = (
        f"{low:,.4g} or more"
        if high == math.inf
        else f"at most {high:,.4g}"
        if low == -math.inf
        else f"{low:,.4g} to {high:,.4g}"
    )
    return Claim(
        claim=claim,
        expected=expected,
        measured=values[0] if len(values) == 1 else tuple(values),
        holds=all(value is not None and low <= value <= high for value in values),
    )


def near(
    claim: str,
    measured: float | Sequence[float] | np.ndarray,
    expected: float | Sequence[float] | np.ndarray,
    part: float,
) -> Claim:
    """It holds if each measured value is within this part of its expected one."""
    found, wanted = np.atleast_1d(measured), np.atleast_1d(expected)
    return Claim(
        claim=claim,
        expected=f"{'; '.join(f'{value:.4g}' for value in wanted)} ± {part:.0%}",
        measured=finite(found[0]) if len(found) == 1 else tuple(map(finite, found)),
        holds=bool((np.abs(found - wanted) <= part * np.abs(wanted)).all()),
    )


def verdict_is(claim: str, verdict: str | None, expected: str, *, wanted: bool = True) -> Claim:
    return Claim(
        claim=claim,
        expected=expected if wanted else f"not {expected}",
        measured=verdict or "undecided",
        holds=(verdict == expected) == wanted,
    )


class LabOptions(Options):
    quick: bool = False
    variant: str | None = None
    label_column: str | None = None
