"""Scoring a checkpoint on small samples, under one set-up after another."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ontogeny._errors import InputError
from ontogeny._models.calling.forward import NonFiniteError, Predictor
from ontogeny._models.calling.survey import code_of
from ontogeny._models.loading.loader import Loader, content_key
from ontogeny._models.run import Checkpoint
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import ignore
from ontogeny._stats.intervals import Mean
from ontogeny._tasks.base import Pass, Task
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.samples import Purpose, Sample, sample_of
from ontogeny._tasks.setup import Setup

_FEWEST_PAIRS = 16


@dataclass(frozen=True)
class Trial:
    sample: Sample
    scores: Arrays

    @cached_property
    def mean(self) -> Mean:
        return Mean.of(self.scores["loss"], self.sample.examples.structure)

    @cached_property
    def guessed(self) -> float:
        """The loss of a predictor that ignores its input."""
        examples = self.sample.examples
        return examples.structure.mean(self.sample.task.baseline(examples, examples).scores["loss"])

    def gain_over(self, other: "Trial") -> tuple[Mean, float] | None:
        """How much lower the loss is on the targets that both score, and the other's loss on those."""
        (own, losses), (theirs, their_losses) = (
            self.sample.items(self.scores),
            other.sample.items(other.scores),
        )
        pairs = [_paired(_in_context(own, width), _in_context(theirs, width)) for width in (3, 2, 1)]
        first, second = next(
            (each for each in pairs if 2 * len(each[0]) >= len(own)), max(pairs, key=np.size)
        )
        if len(first) < _FEWEST_PAIRS:
            return None
        return Mean.of(their_losses[second] - losses[first]), float(their_losses[second].mean())


def _in_context(targets: np.ndarray, width: int) -> np.ndarray:
    """A key for each target, made of it and those that follow it."""
    padded = np.pad(targets.astype(np.int64), (0, width), constant_values=-1)
    return np.sum([padded[at : at + len(targets)] << 20 * at for at in range(width)], axis=0)


def _paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the keys that occur equally often in both, so that they pair up in order."""
    (own, own_counts), (theirs, their_counts) = (
        np.unique(each, return_counts=True) for each in (first, second)
    )
    common, at, their_at = np.intersect1d(own, theirs, return_indices=True)
    shared = common[own_counts[at] == their_counts[their_at]]
    orders = [np.argsort(each, kind="stable") for each in (first, second)]
    return orders[0][np.isin(first[orders[0]], shared)], orders[1][np.isin(second[orders[1]], shared)]


class Trials:
    """It holds one model at a time. The checkpoint is loaded only for a trial that the cache lacks."""

    def __init__(self, kind: type[Task], inputs: Inputs, loader: Loader) -> None:
        self.kind, self.inputs, self.loader = kind, inputs, loader
        self._samples: dict[tuple[Setup, Purpose], Sample | None] = {}
        self._scores: dict[str, Arrays] = {}
        self._code: str | None = None

    def sample(self, setup: Setup, purpose: Purpose) -> Sample | None:
        """None if the data cannot be read in that way."""
        if (setup, purpose) not in self._samples:
            self._samples[setup, purpose] = None
            with suppress(InputError, NonFiniteError):
                self._samples[setup, purpose] = sample_of(self.kind, self.inputs.under(setup), purpose)
        return self._samples[setup, purpose]

    def __call__(self, checkpoint: Checkpoint, setup: Setup, purpose: Purpose) -> Trial | None:
        """None if the model does not take such rows, or gives no finite scores on them."""
        if (sample := self.sample(setup, purpose)) is None:
            return None
        forward, cache = Pass(sample.task, sample.examples), self.inputs.sources.cache
        with suppress(InputError, NonFiniteError), private_randomness(0), cache.keeping_digests():
            self._code = self._code or code_of(
                self.inputs.first, self.loader, sample.task.first_batch(sample.examples)
            )
            where = self._code, self.loader.dtype, self.loader.device.type, content_key(checkpoint)
            if (key := key_of(where, forward.source)) not in self._scores:
                self._scores[key] = cache.fetch("trials", key, lambda: self._score(checkpoint, forward))
            return Trial(sample, self._scores[key])
        return None

    def _score(self, checkpoint: Checkpoint, forward: Pass) -> Arrays:
        found = forward.task.run(self.load(checkpoint), forward, {}, ignore)
        return {name: found[name] for name in ("loss", "shares") if name in found}

    def load(self, checkpoint: Checkpoint) -> Predictor:
        """The earlier model is let go first, since two may not fit on the device."""
        if (earlier := self.inputs.first.where) != checkpoint.path:
            self.inputs = replace(self.inputs, first=None)  # type: ignore[arg-type]
            try:
                self.inputs = replace(self.inputs, first=Predictor.of(checkpoint, self.loader))
            except Exception:
                (sound,) = (each for each in self.inputs.run.checkpoints if each.path == earlier)
                self.inputs = replace(self.inputs, first=Predictor.of(sound, self.loader))
                raise
        return self.inputs.first
