"""One round of measurements. Each is cached on its own, and a checkpoint is loaded only for new ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ontogeny._models.calling.forward import NonFiniteError, Predictor
from ontogeny._models.loading.loader import Loader, content_key
from ontogeny._models.run import Checkpoint, UnreadableError
from ontogeny._models.runs.downloads import Revision
from ontogeny._questions.measurement import FAILED, Measurement
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.jobs import finishing, is_remote
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance, scaled
from ontogeny._schema.profile import CheckpointStatus
from ontogeny._tasks.base import Pass

Measured = dict[str, Arrays]
"""By the measurement's key."""

_NON_FINITE = "non_finite"
_SAVED_BYTES = 1 << 29
"""For the passes that one round saves."""


class Failure(NamedTuple):
    status: CheckpointStatus
    problem: str


class _Item(NamedTuple):
    checkpoint: Checkpoint
    content: str
    """The digest of its files, under which the results will be stored."""
    keys: list[str]
    saved: dict[str, Arrays]
    """What is left of earlier passes, by their source."""


@dataclass(frozen=True)
class Scorer:
    loader: Loader
    cache: Cache
    code: str
    """A digest of the code of the run's model."""

    def measure(
        self, measurements: dict[str, Measurement], wanted: dict[Checkpoint, list[str]], advance: Advance
    ) -> dict[Checkpoint, Measured | Failure]:
        """`wanted` names measurements by key. Results are stored as they arrive, so a rerun resumes."""
        found: dict[Checkpoint, Measured] = {}
        failures, places, items = dict[Checkpoint, Failure](), dict[Checkpoint, str](), list[_Item]()
        for checkpoint, keys in wanted.items():
            try:
                with self.cache.keeping_digests():
                    content = content_key(checkpoint)
            except UnreadableError as error:
                failures[checkpoint] = _unreadable(error)
                continue
            places[checkpoint] = place = self._place(content)
            found[checkpoint] = self._stored("scores", place, keys)
            missing = [key for key in keys if key not in found[checkpoint]]
            if missing and _is_finite(found[checkpoint]):
                sources = {each.source for key in missing for each in measurements[key].passes}
                items.append(_Item(checkpoint, content, missing, self._stored("passes", place, sources)))
        advance(len(wanted) - len(items))
        job = partial(_measure, self.loader, measurements, _SAVED_BYTES // len(wanted))
        _fetch_ahead(items[:2])
        for index, result in finishing(job, dict(enumerate(items)), advance):
            _fetch_ahead(items[index + 2 : index + 3])
            checkpoint = items[index].checkpoint
            if isinstance(result, Failure):
                failures[checkpoint] = result
                continue
            found[checkpoint] |= result["scores"]
            for kind, entries in result.items():
                for key in [key for key, arrays in entries.items() if FAILED not in arrays]:
                    self.cache.put(kind, key_of(places[checkpoint], key), entries[key])
        diverged = Failure("non_finite", "its output is not finite")
        return {
            each: failures.get(each) or (found[each] if _is_finite(found[each]) else diverged)
            for each in wanted
        }

    def _place(self, content: str) -> str:
        return key_of(self.code, self.loader.dtype, self.loader.device.type, torch.__version__, content)

    def _stored(self, kind: str, place: str, keys: Iterable[str]) -> Measured:
        return {
            key: arrays for key in keys if (arrays := self.cache.get(kind, key_of(place, key))) is not None
        }


def _fetch_ahead(items: list[_Item]) -> None:
    """Workers download what they score."""
    for source in (each.checkpoint.source for each in items):
        if isinstance(source, Revision) and not is_remote():
            source.fetch_ahead()


def _measure(
    loader: Loader, measurements: dict[str, Measurement], room: int, item: _Item, advance: Advance
) -> dict[str, Measured] | Failure:
    """The new `scores`, and the `passes` that are worth saving and fit in `room` bytes."""
    try:
        predictor = Predictor.of(item.checkpoint, loader)
        if not isinstance(item.checkpoint.source, nn.Module) and content_key(item.checkpoint) != item.content:
            raise UnreadableError("it was rewritten while the run was being profiled")
    except UnreadableError as error:
        return _unreadable(error)
    passes: dict[str, Pass] = {}
    for each in (each for key in item.keys for each in measurements[key].passes):
        passes[each.source] = passes.get(each.source, each).joined(each)
    by_row = scaled(advance, 1 / max(1, sum(len(each.examples) for each in passes.values())))
    scores, worth_saving = Measured(), Measured()

    @cache
    def outputs(source: str) -> Arrays:
        forward, saved = passes[source], item.saved.get(source, {})
        with private_randomness(0):
            found = forward.task.run(predictor, forward, saved, by_row)
        if (
            forward.reusable
            and source not in item.saved
            and sum(each.nbytes for each in saved.values()) <= room
        ):
            worth_saving[source] = saved
        return found

    for key in item.keys:
        try:
            with private_randomness(0):
                scores[key] = measurements[key].compute(
                    predictor, [outputs(each.source) for each in measurements[key].passes]
                )
        except NonFiniteError:
            return {"scores": {key: {_NON_FINITE: np.ones(1)}}}
    return {"scores": scores, "passes": worth_saving}


def _is_finite(measured: Measured) -> bool:
    return not any(_NON_FINITE in arrays for arrays in measured.values())


def _unreadable(error: UnreadableError) -> Failure:
    return Failure("unreadable", f"it cannot be read ({error})")
