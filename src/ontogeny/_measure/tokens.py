"""A language model's losses on rows of tokens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ontogeny._clones.clones import Probe
from ontogeny._measure.scores import REAL
from ontogeny._measure.survey import vet
from ontogeny._models.forward import LOWEST_LOG_PROBABILITY, NonFiniteError, Predictor, answer
from ontogeny._models.output_layer import OutputLayer
from ontogeny._models.tiles import Laws, reduce_logits
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance
from ontogeny._stats.copies import CONTEXT_LENGTHS
from ontogeny._stats.temperature import best_scale
from ontogeny._tasks.base import Queries, Task

_SCALES = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.25, 1.7])
_NUDGE = 0.005
_LOGITS_FOR_SCALE = 1 << 26
_TOKENS_FOR_SCALE = 1 << 13
_LOGITS_AT_ONCE = {"cpu": 1 << 23}
_TOKENS_AT_ONCE = {"cpu": 1 << 11}


@dataclass(frozen=True)
class TokenGauge:
    sets: dict[str, Queries]
    """The named sets of rows. The last three fields belong to the set named REAL."""
    task: Task
    vocabulary: int
    batch_size: int | None
    chooses: Bool[np.ndarray, " rows"] | None = None
    """The rows on which the temperature may be fitted."""
    probe: Probe | None = None
    contexts: Int[np.ndarray, "rows asked"] | None = None
    """For each target, which of CONTEXT_LENGTHS was seen in training."""

    @property
    def rows(self) -> int:
        return sum(map(len, self.sets.values()))

    @property
    def key(self) -> str:
        rows = [(name, *vars(queries).values()) for name, queries in self.sets.items()]
        probe = self.probe and (self.probe.tokens, self.probe.weights)
        return key_of(rows, probe, self.chooses, self.contexts, self.batch_size)

    def measure(self, predictor: Predictor, advance: Advance) -> Arrays:
        first = next(iter(self.sets.values()))
        vet(predictor, self.task, first.inputs[:2], self.vocabulary)
        layer = OutputLayer.of(predictor, first.inputs[:2, : first.lengths[:2].min()])
        read = partial(self._laws, predictor, layer)
        scale = self._scale(read) if REAL in self.sets else 1.0
        parts: dict[str, list[np.ndarray]] = {}
        for name, queries in self.sets.items():
            probed = self.probe.tokens if self.probe and name == REAL else None
            for part, laws in read(queries, [scale] if name == REAL else [], probed):
                targets, weights = queries.targets[part], queries.weights[part]
                hits = _hits(laws).reshape(targets.shape)
                found = {
                    f"loss.{name}": -(hits * weights).sum(axis=1),
                    f"error.{name}": (~laws.right.reshape(targets.shape) * weights).sum(axis=1),
                }
                if name == REAL:
                    found |= self._of_real_rows(laws, hits, part, scale)
                for key, values in found.items():
                    parts.setdefault(key, []).append(values)
                advance(len(targets))
        return {key: np.concatenate(values) for key, values in parts.items()} | {"scale": np.array(scale)}

    def _of_real_rows(
        self, laws: Laws, hits: Float[np.ndarray, "rows asked"], part: slice, scale: float
    ) -> Arrays:
        found, weights = {}, self.sets[REAL].weights[part]
        if self.probe is not None:
            by_slot = self.probe.weights[part]
            chosen = laws.probed.reshape(self.probe.tokens[part].shape).clip(LOWEST_LOG_PROBABILITY)
            # A contrast's weights sum to zero in every context, so a scale on the logits scales the contrast.
            found["probe"] = min(scale, 1) * np.einsum("rags,ras->rg", by_slot, chosen)
        if self.contexts is not None:
            kinds = self.contexts[part, :, None] == np.arange(len(CONTEXT_LENGTHS))
            found["by_context"] = -np.einsum("ra,rak->rk", hits * weights, kinds)
        tempered = laws.log_totals.reshape(hits.shape) - scale * hits
        return found | {"tempered": (tempered * weights).sum(axis=1)}

    def _scale(self, read: Callable[..., Iterator[tuple[slice, Laws]]]) -> float:
        real, slopes = self.sets[REAL], np.zeros(len(_SCALES))
        tokens = min(_TOKENS_FOR_SCALE, _LOGITS_FOR_SCALE // self.vocabulary)
        allowed = np.arange(len(real)) if self.chooses is None else np.flatnonzero(self.chooses)
        queries = real[allowed[: 1 + tokens // real.targets.shape[1]]]
        for part, laws in read(queries, [*(_SCALES - _NUDGE), *(_SCALES + _NUDGE)]):
            below, above = np.split(laws.log_totals, 2, axis=1)
            by_context = (above - below) / (2 * _NUDGE) - _hits(laws).clip(LOWEST_LOG_PROBABILITY)[:, None]
            slopes += by_context[queries.weights[part].ravel() > 0].sum(axis=0)
        return best_scale(_SCALES, slopes)

    def _laws(
        self,
        predictor: Predictor,
        layer: OutputLayer | None,
        queries: Queries,
        scales: Sequence[float],
        probed: Int[np.ndarray, "first_rows asked slots"] | None = None,
    ) -> Iterator[tuple[slice, Laws]]:
        """Batch by batch."""
        kind = predictor.device.type
        tokens = _TOKENS_AT_ONCE.get(kind, 1 << 14)
        if layer is None:
            tokens = min(tokens, _LOGITS_AT_ONCE.get(kind, 1 << 27) // self.vocabulary)
        size = self.batch_size or max(1, tokens // queries.inputs.shape[1])
        for start in range(0, len(queries), size):
            part = slice(start, start + size)
            values = answer(layer.states if layer else predictor, queries[part]).flatten(0, 1)
            targets = _flat(queries.targets[part], values.device)
            slots = None if probed is None else _flat(probed[part], values.device)
            yield part, reduce_logits(values, layer.linear if layer else None, targets, slots, scales)


def _flat(tokens: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(tokens, dtype=torch.long, device=device).flatten(0, 1)


def _hits(laws: Laws) -> Float[np.ndarray, " contexts"]:
    if np.isnan(laws.hits).any():
        raise NonFiniteError
    return np.where(np.isneginf(laws.hits), LOWEST_LOG_PROBABILITY, laws.hits)
