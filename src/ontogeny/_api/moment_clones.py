"""The order question's instrument for a classifier."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from ontogeny._clones import gaussian
from ontogeny._clones.clones import Cloned, Clones, Probe
from ontogeny._data.images import is_image, thumbnail
from ontogeny._measure.labelled import Rows
from ontogeny._measure.scores import clone_name
from ontogeny._models.batches import Feed
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.order import GalleryRow
from ontogeny._stats.sampling import derived_seed, stream

MOST_CLASSES = 100
FEWEST_ROWS = 40
_LONGEST_SIDE = 64
_MOST_VALUES = 1 << 26
MOST_FIT_ROWS = 20_000
_MOST_CHOOSING_ROWS = 1500
_CLASSES_SHOWN = 10
_POINTS_SHOWN = 300


@dataclass(frozen=True)
class MomentClones:
    instrument: Clones
    sets: dict[str, Rows]
    gallery: list[GalleryRow]
    fit_rows: int
    key: str


def obstacle(fit: Rows, classes: int) -> str | None:
    """Why there can be no such clones."""
    first = next(fit.feed[:1].batches())[1]
    if not isinstance(first, Tensor) or not first.is_floating_point():
        return "Tokens have no mean or covariance, so a text classifier has no clones."
    if classes > MOST_CLASSES:
        return f"Clones are made for up to {MOST_CLASSES} classes."
    if len(fit) < FEWEST_ROWS or _reduced(first).numel() > _MOST_VALUES // 1000:
        return (
            f"Clones need {FEWEST_ROWS} training rows or more, of at most {_MOST_VALUES // 1000:,} values "
            "each."
        )
    return None


def make_clones(
    fit: Rows,
    real: Rows,
    names: tuple[str, ...],
    count: int,
    key: str,
    seed: int,
    cache: Cache,
    *,
    by_column: bool,
) -> MomentClones:
    """`fit` is in random order. Each clone has `count` rows, and `key` covers the rows and their intake."""
    first = fit.feed.convert(fit.feed.x[:1])
    shape = tuple(_reduced(first).shape[1:])
    used = min(len(fit), MOST_FIT_ROWS, _MOST_VALUES // int(np.prod(shape)))
    labels = np.resize(fit.targets, count)
    key = key_of(key, count, seed, by_column)
    with stage("Fitting Gaussian clones", 1):
        stored = cache.fetch(
            "gaussians",
            key,
            partial(
                _fitted, Rows(fit.feed[:used], fit.targets[:used]), real, labels, len(names), seed, by_column
            ),
        )
    laws = stored["laws"]
    losses = -np.log(laws[np.arange(len(real)), :, real.targets]).T
    clones = [
        Cloned(
            order,
            (2 * order - 1, 2 * order),
            None,
            None,
            losses[2 * order - 1 : 2 * order + 1].mean(axis=0),
            None,
        )
        for order in (1, 2)
    ]
    probe = Probe(np.zeros(0), laws[:, None], np.einsum("rpc,rgc->rpg", np.log(laws), laws))
    restore = partial(_restored, shape, tuple(first.shape[1:]))
    sets = {
        clone_name(order): Rows(Feed(stored[clone_name(order)], restore, fit.feed.batch_size), labels)
        for order in (1, 2)
    }
    return MomentClones(
        Clones(tuple(clones), losses[0], probe), sets, _gallery(stored, labels, names, shape), used, key
    )


def _reduced(batch: Tensor) -> Tensor:
    if batch.ndim != 4 or batch.shape[1] > 4 or max(batch.shape[2:]) <= _LONGEST_SIDE:
        return batch
    size = [max(1, round(side * _LONGEST_SIDE / max(batch.shape[2:]))) for side in batch.shape[2:]]
    return functional.interpolate(batch.float(), size, mode="bilinear", antialias=True)


def _restored(small: tuple[int, ...], full: tuple[int, ...], flat: np.ndarray) -> Tensor:
    batch = torch.tensor(flat).view(-1, *small)
    return batch if small == full else functional.interpolate(batch, full[1:], mode="bilinear")


def _flat(batch: object) -> Float[np.ndarray, "rows width"]:
    assert isinstance(batch, Tensor)
    return _reduced(batch).flatten(1).float().numpy()


def _fitted(fit: Rows, real: Rows, labels: np.ndarray, classes: int, seed: int, by_column: bool) -> Arrays:
    """The twins are fitted to different halves of the rows, so that their errors are independent."""
    flat = np.vstack([_flat(batch) for _, batch in fit.feed.batches()])
    space = gaussian.Space.of(flat, derived_seed(seed, "axes"), by_column=by_column)
    points, tested = (
        space.project(flat),
        np.vstack([space.project(_flat(batch)) for _, batch in real.feed.batches()]),
    )
    whole, twins = gaussian.moments(points, fit.targets, classes), []
    for half in (0, 1):
        others = slice(1 - half, 2 * _MOST_CHOOSING_ROWS, 2)
        own = gaussian.moments(points[half::2], fit.targets[half::2], classes)
        twins.append(gaussian.classifiers(own, points[others], fit.targets[others]))
    laws = [gaussian.softened(np.tile(np.log(whole.priors), (len(tested), 1)))]
    laws += [twin[order].probabilities(tested) for order in (0, 1) for twin in twins]
    stored = {
        clone_name(order): gaussian.sample(whole, space, order, labels, stream(seed, "clone", order))
        for order in (1, 2)
    }
    shown = np.resize(np.arange(len(flat)), len(labels))[:_POINTS_SHOWN]
    stored["real"] = flat[shown]
    places = {f"{name}_points": space.project(rows[:_POINTS_SHOWN])[:, :2] for name, rows in stored.items()}
    return stored | places | {"laws": np.stack(laws, axis=1)}


def _gallery(
    stored: Arrays, labels: np.ndarray, names: tuple[str, ...], shape: tuple[int, ...]
) -> list[GalleryRow]:
    labels = labels[:_POINTS_SHOWN]
    present, firsts = (each[:_CLASSES_SHOWN] for each in np.unique(labels, return_index=True))
    real = stored["real"].reshape(-1, *shape)
    # Each channel may have been normalised on its own.
    others = (0, 2, 3) if len(shape) == 3 and shape[2] > 4 else None
    span = tuple(np.squeeze(bound(real, axis=others, keepdims=True), 0) for bound in (np.min, np.max))
    rows = []
    for order, name in ((None, "real"), (1, clone_name(1)), (2, clone_name(2))):
        pictures, points = [], []
        if is_image(shape):
            pictures = [thumbnail(stored[name][first].reshape(shape), (span[0], span[1])) for first in firsts]
        else:
            places = np.pad(stored[f"{name}_points"], ((0, 0), (0, 1))).round(3)
            points = [
                (int(np.searchsorted(present, label)), x, y)
                for label, (x, y, *_) in zip(labels, places, strict=True)
                if label in present
            ]
        rows.append(
            GalleryRow(
                order=order, labels=[names[label] for label in present], thumbnails=pictures, points=points
            )
        )
    return rows
