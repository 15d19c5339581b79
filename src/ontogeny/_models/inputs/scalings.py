"""The usual ways to scale inputs, for a model whose own way was only guessed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ontogeny._data.examples import Examples
from ontogeny._models.inputs.batches import Preprocessing
from ontogeny._runtime.keys import key_of

_IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_MOST_VALUES, _MOST_PICTURES = 1 << 24, 256

Scaling = tuple[str, np.ndarray | float, np.ndarray | float]
"""Its name, what is subtracted, and what the rest is divided by."""


def usual_scalings(given: Preprocessing, train: Examples, *, may_fail: bool) -> dict[str, Preprocessing]:
    """None for inputs that are standardised already.

    Whole numbers may be indices, which a scaling can put out of range. Unless the device survives that, as
    `may_fail` says, they are not standardised.
    """
    if not (given.is_guess and (first := given.convert(train.x[:1])).is_floating_point()):
        return {}
    count = min(max(_MOST_VALUES // first.numel(), 2), _MOST_PICTURES if train.are_images else len(train))
    values = given.convert(train.x[:count]).numpy()
    if not np.isfinite(values).all():
        return {}
    found = _of_pictures(values) if train.are_images else _of_columns(values, may_fail)
    return {
        name: replace(
            given,
            convert=partial(_rescaled, given.convert, torch.tensor(centre), torch.tensor(unit)),
            digest=key_of(given.digest, np.asarray(centre), np.asarray(unit)),
        )
        for name, centre, unit in found
    }


def _of_pictures(values: np.ndarray) -> Iterator[Scaling]:
    if values.min() < 0:
        return
    channel = next((axis for axis in (1, 3) if values.ndim == 4 and values.shape[axis] in (1, 3, 4)), None)
    axes = tuple(axis for axis in range(values.ndim) if axis != channel)
    mean, deviation = (each(values, axes, np.float64, keepdims=True) for each in (np.mean, np.std))
    full = 1.0 if values.max() <= 1 else 255.0
    yield "standardised pixels", mean, np.where(deviation > 0, deviation, 1)
    yield "pixels from −1 to 1", full / 2, full / 2
    yield ("pixels from 0 to 255", 0.0, 1 / 255) if full == 1 else ("pixels from 0 to 1", 0.0, 255.0)
    if mean.size == 3:
        centre, unit = (full * each.reshape(mean.shape) for each in _IMAGENET)
        yield "ImageNet's normalisation", centre, unit


def _of_columns(values: np.ndarray, may_fail: bool) -> Iterator[Scaling]:
    columns = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    mean, deviation = columns.mean(axis=0, dtype=np.float64), columns.std(axis=0, dtype=np.float64)
    lowest, span, is_whole = columns.min(axis=0), np.ptp(columns, axis=0), (columns % 1 == 0).all(axis=0)
    deviation, span = np.where(span > 0, deviation, 1), np.where(span > 0, span, 1)
    if ((np.abs(mean) < deviation / 2) & (np.abs(np.log2(deviation)) < 1)).all():
        return
    if may_fail or not is_whole.any():
        yield "standardised columns", mean, deviation
        yield "all values standardised together", float(mean.mean()), float(columns.std()) or 1.0
    if 0 < is_whole.sum() < len(is_whole):
        yield "the columns of fractions standardised", mean * ~is_whole, np.where(is_whole, 1, deviation)
    yield "columns from 0 to 1", lowest, span


def _rescaled(convert: Callable[[np.ndarray], Tensor], centre: Tensor, unit: Tensor, x: np.ndarray) -> Tensor:
    values = convert(x)
    return (values - centre.to(values)) / unit.to(values)
