"""A run's checkpoints with their measurements, round after round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ontogeny._models.run import Checkpoint, Run
from ontogeny._profiler.scoring import Failure, Measured, Scorer
from ontogeny._questions.history import CHECK, TEST, TRAIN, History
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import unpack_text
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.profile import CheckpointResult, Event
from ontogeny._tasks.base import Splits
from ontogeny._views.words import counted


class ScoredRun:
    def __init__(self, run: Run, scorer: Scorer) -> None:
        self.run, self.scorer = run, scorer
        self.measured: dict[Checkpoint, Measured] = {checkpoint: {} for checkpoint in run.checkpoints}
        self.failures: dict[Checkpoint, Failure] = {}
        self.events: list[Event] = []
        self.keys: dict[tuple[str, str], str] = {}
        """For each question's name for a measurement. The name of no question stands for all."""

    @property
    def usable(self) -> list[Checkpoint]:
        return [checkpoint for checkpoint in self.run.checkpoints if checkpoint not in self.failures]

    def measure(self, requests: Iterable[tuple[str, Request]]) -> bool:
        """One round, for the questions that are named. Whether anything was new."""
        usable = self.usable
        measurements = dict[str, Measurement]()
        wanted = defaultdict[Checkpoint, list[str]](list)
        for question, request in requests:
            self.keys[question, request.name] = key = key_of(request.measurement)
            measurements.setdefault(key, request.measurement)
            for checkpoint in filter(self._has_weights, request.among(usable)):
                if key not in self.measured[checkpoint] and key not in wanted[checkpoint]:
                    wanted[checkpoint].append(key)
        if not wanted:
            return False
        with stage(f"Scoring {counted(len(wanted), 'checkpoint')}", len(wanted)) as advance:
            results = self.scorer.measure(measurements, wanted, advance)
        for checkpoint, result in results.items():
            if isinstance(result, Failure):
                self.failures[checkpoint] = result
            else:
                self.measured[checkpoint] |= result
        self._set_copies_aside()
        return True

    def history(self, question: str = "", kept: Checkpoint | None = None) -> History:
        usable = self.usable
        return History(
            self.run.name,
            [checkpoint.step for checkpoint in usable],
            [self._named(checkpoint, question) for checkpoint in usable],
            [checkpoint in usable for checkpoint in self.run.checkpoints],
            usable,
            usable.index(kept) if kept in usable else -1,
            self.events,
        )

    def results(self, splits: Splits) -> Iterator[CheckpointResult]:
        sides = {"train" if splits.used.real_rows_from == "train" else "test": (TEST, splits.structure)}
        if splits.train is not None:
            sides.setdefault("train", (TRAIN, splits.train.structure))
        for checkpoint in self.run.checkpoints:
            named, failure = self._named(checkpoint), self.failures.get(checkpoint)
            means = {
                f"{side}_{kind}": structure.mean(named[name][kind])
                for side, (name, structure) in sides.items()
                for kind in ("loss", "error")
                if name in named
            }
            yield CheckpointResult(
                step=checkpoint.step,
                path=checkpoint.path,
                status=failure.status if failure else "ok",
                **means,
            )

    def weights(self) -> dict[Checkpoint, str]:
        named = {checkpoint: self._named(checkpoint) for checkpoint in self.run.checkpoints}
        return {checkpoint: unpack_text(each[CHECK]["weights"]) for checkpoint, each in named.items() if each}

    def _has_weights(self, checkpoint: Checkpoint) -> bool:
        return True

    def _named(self, checkpoint: Checkpoint, question: str = "") -> Measured:
        measured = self.measured[checkpoint]
        return {
            name: measured[key]
            for (asker, name), key in self.keys.items()
            if asker in ("", question) and key in measured
        }

    def _set_copies_aside(self) -> None:
        """Either of two equal checkpoints may be the copy. The one that fits between its neighbours stays."""
        equals, weights = defaultdict[str, list[Checkpoint]](list), self.weights()
        for checkpoint in self.usable:
            equals[weights[checkpoint]].append(checkpoint)
        named = {checkpoint: self._named(checkpoint) for checkpoint in self.usable}
        losses = {
            checkpoint: each.get(TRAIN, each[TEST])["loss"].mean() for checkpoint, each in named.items()
        }
        for same in filter(lambda group: len(group) > 1, equals.values()):
            original = min(same, key=partial(_misfit, losses, same))
            for copy in set(same) - {original}:
                problem = (
                    f"its weights are those of step {original.step}, which fits the run's course at least as "
                    "well"
                )
                self.failures[copy] = Failure("duplicate", problem)


def _misfit(losses: dict[Checkpoint, float], equals: list[Checkpoint], checkpoint: Checkpoint) -> float:
    """How far the loss would have to rise, before it or after it, if the checkpoint stood where it says."""
    others = [each for each in losses if each is checkpoint or each not in equals]
    place = others.index(checkpoint)
    return float(np.diff([losses[each] for each in others[max(place - 1, 0) : place + 2]]).clip(min=0).sum())
