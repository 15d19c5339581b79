"""Whether the newest checkpoint, which people ship or resume from, holds the end of the run."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ontogeny._models.run import Checkpoint
from ontogeny._profiler.scored_run import ScoredRun
from ontogeny._schema.profile import Diagnosed
from ontogeny._views.words import moment

_WRITING_SECONDS = 60


def broken_findings(scored: ScoredRun) -> Iterator[Diagnosed]:
    if told := _unreadable(scored) or _stale(scored):
        since, message, remedy = told
        yield Diagnosed(
            code="broken_checkpoint",
            severity="problem",
            run=scored.run.name,
            step=since.step,
            subject="test",
            message=message,
            remedy=remedy,
        )


def _unreadable(scored: ScoredRun) -> tuple[Checkpoint, str, str] | None:
    checkpoints = scored.run.checkpoints
    unreadable = {each for each, failure in scored.failures.items() if failure.status == "unreadable"}
    if checkpoints[-1] not in unreadable or (len(unreadable) == 1 and _is_being_written(checkpoints[-1])):
        return None
    count = next(
        (at for at, each in enumerate(reversed(checkpoints)) if each not in unreadable), len(unreadable)
    )
    newest = Path(checkpoints[-1].path).name
    subject = (
        f"The newest checkpoint, {newest},"
        if count == 1
        else f"The {count} newest checkpoints, up to {newest},"
    )
    message = f"{subject} cannot be read, so this report does not cover the end of the run."
    return (
        checkpoints[-count],
        message,
        "Check for a full disk or an interrupted copy, then copy or save again.",
    )


def _is_being_written(checkpoint: Checkpoint) -> bool:
    if isinstance(source := checkpoint.source, Path):
        with suppress(OSError):
            written = max(each.stat().st_mtime for each in (source, *source.rglob("*")))
            return abs(time.time() - written) < _WRITING_SECONDS
    return False


def _stale(scored: ScoredRun) -> tuple[Checkpoint, str, str] | None:
    """Equal checkpoints at the very end are no fault: a final model is often saved twice."""
    weights, newest = scored.weights(), scored.run.checkpoints[-1]
    if newest not in weights:
        return None
    others = [at for at, each in enumerate(weights.values()) if each != weights[newest]]
    before = list(weights)[: max(others, default=0)]
    if (earlier := next((each for each in before if weights[each] == weights[newest]), None)) is None:
        return None
    message = (
        f"The newest checkpoint, {Path(newest.path).name}, has exactly the weights of "
        f"{moment(earlier.step)}, though the weights changed in between. So one of the two is not what its "
        "step says."
    )
    remedy = "Check what training saves last. If it restores the best weights, save those in another folder."
    return newest, message, remedy
