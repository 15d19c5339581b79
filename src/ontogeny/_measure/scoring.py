"""One pass over each checkpoint, through the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ontogeny._measure.scores import Scores
from ontogeny._measure.survey import Claims
from ontogeny._models.forward import NonFiniteError, Predictor
from ontogeny._models.loader import Loader, content_key, weights_key
from ontogeny._models.run import Checkpoint, UnreadableError
from ontogeny._runtime.cache import Arrays, Cache, pack_text, unpack_text
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.jobs import run_cached
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance, scaled


class Gauge(Protocol):
    @property
    def key(self) -> str:
        """A digest of all that it measures with."""

    @property
    def rows(self) -> int:
        """What its calls of `advance` add up to."""

    def measure(self, predictor: Predictor, advance: Advance) -> Arrays: ...


@dataclass(frozen=True)
class Scorer:
    gauges: Sequence[Gauge]
    loader: Loader
    cache: Cache

    def score(self, checkpoints: Sequence[Checkpoint], code: str, advance: Advance) -> list[Scores | str]:
        """`code` is the digest of the run's model code. A checkpoint that cannot be read gets the reason."""
        settings = (self.loader.dtype, self.loader.device.type, torch.__version__)
        shared, keys, results = key_of([gauge.key for gauge in self.gauges], settings, code), {}, {}
        for checkpoint in checkpoints:
            try:
                keys[checkpoint] = key_of(shared, content_key(checkpoint))
            except UnreadableError as error:
                results[checkpoint] = {"problem": pack_text(str(error))}
        stored = run_cached(self._measure, list(keys), list(keys.values()), self.cache, "scores", advance)
        results |= dict(zip(keys, stored, strict=True))
        in_order = (results[checkpoint] for checkpoint in checkpoints)
        return [
            unpack_text(arrays["problem"]) if "problem" in arrays else Scores(arrays) for arrays in in_order
        ]

    def _measure(self, checkpoint: Checkpoint, advance: Advance) -> Arrays:
        try:
            predictor = Predictor.of(checkpoint, self.loader)
        except UnreadableError as error:
            return {"problem": pack_text(str(error))}
        size, by_row = Claims.of(predictor).parameters, scaled(advance, 1 / self._rows)
        arrays = {"weights": pack_text(weights_key(predictor.model)), "parameters": np.array(size)}
        try:
            with private_randomness(0):
                for gauge in self.gauges:
                    arrays |= gauge.measure(predictor, by_row)
        except NonFiniteError:
            return {"weights": arrays["weights"], "non_finite": np.ones(1)}
        return arrays

    @property
    def _rows(self) -> int:
        return sum(gauge.rows for gauge in self.gauges)
