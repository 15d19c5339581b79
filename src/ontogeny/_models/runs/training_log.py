"""The log that a trainer kept: losses, learning rate and gradient norm, by step."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ontogeny._schema.profile import Logged

_COLUMNS = {
    "train_loss": (r"loss", r"train(ing)?[_/]loss(_step)?", r"loss(_step|/train)", r"(train[_/])?loss_epoch"),
    "eval_loss": (r"(eval|val|valid|validation)[_/]loss(_epoch)?", r"loss/val\w*", r"eval_\w+_loss"),
    "learning_rate": (r"learning_rate", r"lr", r"lr-.*"),
    "gradient_norm": (r"grad(ient)?_norm", r"grad_[\d.]+_norm_total"),
}
"""The usual names of each series, the most specific first."""
_MOST_REPORTED = 1000


class Trace(NamedTuple):
    """One logged series. A value may be NaN or infinite."""

    steps: np.ndarray
    values: np.ndarray

    def until(self, step: float) -> "Trace":
        return Trace(self.steps[self.steps <= step], self.values[self.steps <= step])

    def at(self, step: int | None) -> float | None:
        found = self.values[self.steps == step]
        return float(found[0]) if len(found) and np.isfinite(found[0]) else None


_EMPTY = Trace(np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True)
class TrainingLog:
    train_loss: Trace = field(default=_EMPTY)
    eval_loss: Trace = field(default=_EMPTY)
    learning_rate: Trace = field(default=_EMPTY)
    gradient_norm: Trace = field(default=_EMPTY)
    has_rewards: bool = False
    """Whether it is from preference tuning or reinforcement learning, whose loss is not the model's own."""

    @classmethod
    def of(cls, entries: Iterable[Mapping[str, Any]]) -> Self:
        """From entries that each have a `step`, as in the Trainer's `log_history`."""
        # The Trainer ends with a summary, whose `train_loss` is the mean over the whole run.
        rows = [each for each in entries if _is_number(each.get("step")) and "train_runtime" not in each]
        names = list(dict.fromkeys(name for each in rows for name in each))
        found = {
            series: next((name for usual in patterns for name in names if re.fullmatch(usual, name)), None)
            for series, patterns in _COLUMNS.items()
        }
        traces: dict[str, Any] = {series: _trace(rows, name) for series, name in found.items() if name}
        return cls(**traces, has_rewards=any(name.startswith("reward") for name in names))

    @classmethod
    def of_lightning(cls, path: Path) -> Self:
        """From the metrics.csv of Lightning's CSVLogger, which counts the first update as step 0."""
        table = pl.read_csv(path, infer_schema=False, glob=False).cast(pl.Float64, strict=False)
        return cls.of(table.with_columns(pl.col("step") + 1).iter_rows(named=True))

    @property
    def last_step(self) -> int:
        """-1 if no loss was logged."""
        return int(max([-1, *self.train_loss.steps[-1:], *self.eval_loss.steps[-1:]]))

    def reported(self) -> Logged:
        """For report.json. A long series keeps the highest value of each stretch, so that spikes stay."""
        traces = {name: _thinned(getattr(self, name)) for name in _COLUMNS}
        steps = sorted({step for each in traces.values() for step in each})
        series = {name: [each.get(step) for step in steps] for name, each in traces.items() if each}
        return Logged(steps=steps, **series)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _trace(rows: list[Mapping[str, Any]], name: str) -> Trace:
    """The first value for each step: a second evaluation at the last step may be of the best weights."""
    found = {int(each["step"]): each[name] for each in reversed(rows) if _is_number(each.get(name))}
    return Trace(np.array(sorted(found), int), np.array([found[step] for step in sorted(found)], float))


def _thinned(trace: Trace) -> dict[int, float]:
    stretches = np.array_split(np.arange(len(trace.steps)), max(min(len(trace.steps), _MOST_REPORTED), 1))
    kept = (each[np.nan_to_num(trace.values[each], nan=-np.inf).argmax()] for each in stretches if len(each))
    return {int(trace.steps[at]): float(trace.values[at]) for at in kept if math.isfinite(trace.values[at])}
