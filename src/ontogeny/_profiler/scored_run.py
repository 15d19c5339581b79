"""A run's checkpoints with their measurements, round after round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ontogeny._models.run import Checkpoint, Run
from ontogeny._profiler.scoring import Failure, Measured, Scorer
from ontogeny._questions.history import CHECK, REAL, SEEN, History
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import unpack_text
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.profile import CheckpointResult
from ontogeny._tasks.base import Splits
from ontogeny._views.words import counted


class ScoredRun:
    def __init__(self, run: Run, scorer: Scorer) -> None:
        self.run, self.scorer = run, scorer
        self.measured: dict[Checkpoint, Measured] = {checkpoint: {} for checkpoint in run.checkpoints}
        self.failures: dict[Checkpoint, Failure] = {}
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
            for checkpoint in usable if request.at is None else [usable[request.at]]:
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
        )

    def results(self, splits: Splits) -> Iterator[CheckpointResult]:
        sides = {"train" if splits.used.real_rows_from == "train" else "test": (REAL, splits.structure)}
        if splits.seen is not None:
            sides.setdefault("train", (SEEN, splits.seen.structure))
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

    def _named(self, checkpoint: Checkpoint, question: str = "") -> Measured:
        measured = self.measured[checkpoint]
        return {
            name: measured[key]
            for (asker, name), key in self.keys.items()
            if asker in ("", question) and key in measured
        }

    def _set_copies_aside(self) -> None:
        firsts: dict[str, Checkpoint] = {}
        for checkpoint, weights in self.weights().items():
            if (first := firsts.setdefault(weights, checkpoint)) is not checkpoint:
                self.failures[checkpoint] = Failure(
                    "duplicate", f"its weights are those of step {first.step}"
                )
