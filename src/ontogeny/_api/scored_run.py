"""A run's checkpoints, scored, each with its status."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ontogeny._measure.scores import REAL, SEEN, Scores
from ontogeny._measure.scoring import Scorer
from ontogeny._models.files import logged_loss
from ontogeny._models.run import Checkpoint, Run
from ontogeny._questions.evidence import History
from ontogeny._runtime.progress import stage
from ontogeny._schema.base import Notice
from ontogeny._schema.result import CheckpointResult, CheckpointStatus
from ontogeny._stats.intervals import Mean


@dataclass(frozen=True)
class ScoredCheckpoint:
    checkpoint: Checkpoint
    status: CheckpointStatus
    scores: Scores | None = None
    problem: str = ""

    def result(self, *, real_is_held_out: bool) -> CheckpointResult:
        sides = {"test": REAL, "train": SEEN} if real_is_held_out else {"train": REAL}
        arrays = self.scores.arrays if self.scores else {}
        means = {
            f"{side}_{kind}": float(arrays[f"{kind}.{name}"].mean())
            for side, name in sides.items()
            for kind in ("loss", "error")
            if f"{kind}.{name}" in arrays
        }
        return CheckpointResult(
            step=self.checkpoint.step, path=self.checkpoint.path, status=self.status, **means
        )

    def notice(self) -> Notice:
        return Notice(code=self.status, message=f"{self.checkpoint.path} is left out: {self.problem}.")


@dataclass(frozen=True)
class ScoredRun:
    run: Run
    code: str
    scorer: Scorer
    entries: list[ScoredCheckpoint]

    @property
    def usable(self) -> list[ScoredCheckpoint]:
        return [entry for entry in self.entries if entry.status == "ok"]

    def disagreements(self) -> list[Notice]:
        """With the last evaluation loss that the Trainer logged."""
        for entry in reversed(self.usable):
            source = entry.checkpoint.source
            if entry.scores and isinstance(source, Path) and (logged := logged_loss(source)) is not None:
                measured = Mean.of(entry.scores.losses[REAL])
                if abs(measured.value - logged) <= 0.1 * logged + 2 * measured.half_width():
                    break
                message = (
                    f"{entry.checkpoint.path}: the Trainer logged an evaluation loss of {logged:.3f}, and "
                    f"--test gives {measured.value:.3f}. The data, its preprocessing or --length probably "
                    "differ."
                )
                return [Notice(code="logged_loss_differs", message=message)]
        return []

    @cached_property
    def history(self) -> History:
        steps, scores = (
            [entry.checkpoint.step for entry in self.usable],
            [entry.scores for entry in self.usable],
        )
        return History(steps, list(filter(None, scores)), [entry.status == "ok" for entry in self.entries])


def score_run(run: Run, scorer: Scorer, code: str) -> ScoredRun:
    count, entries = len(run.checkpoints), []
    with stage(f"Scoring {count} checkpoint{'s' * (count > 1)}", count) as advance:
        results = scorer.score(run.checkpoints, code, advance)
    first_with_weights: dict[str, Checkpoint] = {}
    for checkpoint, scores in zip(run.checkpoints, results, strict=True):
        if isinstance(scores, str):
            entries.append(
                ScoredCheckpoint(checkpoint, "unreadable", problem=f"it cannot be read ({scores})")
            )
        elif not scores.finite:
            entries.append(ScoredCheckpoint(checkpoint, "non_finite", problem="its output is not finite"))
        elif (first := first_with_weights.setdefault(scores.weights_key, checkpoint)) is not checkpoint:
            entries.append(
                ScoredCheckpoint(
                    checkpoint, "duplicate", scores, f"its weights are those of step {first.step}"
                )
            )
        else:
            entries.append(ScoredCheckpoint(checkpoint, "ok", scores))
    return ScoredRun(run, code, scorer, entries)
