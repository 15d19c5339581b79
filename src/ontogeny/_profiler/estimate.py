"""What a command will cost in time, memory and disk, from a short timed trial before the long work."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil, floor, prod
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil
import torch
from rich.filesize import decimal

from ontogeny._data.examples import Examples
from ontogeny._models.calling.forward import NonFiniteError, Predictor
from ontogeny._models.calling.survey import first_predictor
from ontogeny._models.run import Checkpoint
from ontogeny._models.runs.downloads import ON_DISK, Revision
from ontogeny._profiler.preparation import Prepared
from ontogeny._profiler.profiler import Profiler
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.jobs import is_remote
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import unheard
from ontogeny._runtime.progress import ignore, is_shown, tell
from ontogeny._runtime.scratch import space_for
from ontogeny._tasks.base import Pass, Splits
from ontogeny._views.words import counted

_SHORTEST_TRIAL, _LONGEST_TRIAL = 0.05, 1.0
_SINGLE_ROWS = 10
"""A trial takes this many times as long as one row alone, so that the cost of a call plays little part."""
_BEYOND_NOISE = 1.5
_MOST_OF_THE_ROWS = 1 / 8
_BYTES_READ_A_SECOND = 500e6
_SECONDS_A_CHECKPOINT = 0.1
_SECONDS_TO_REPORT = 3
_FURTHER_ROUNDS = 3
"""With the questions' further passes, such as decoding, a profile takes up to this many times as long."""
_MEMORY_TO_REPORT = 300e6
_DISK_TO_REPORT = 5e6


class _Trial(NamedTuple):
    """What scoring a few held-out rows showed. A unit is a token, or else a row."""

    seconds: float
    """For each unit, at each checkpoint."""
    first_seconds: float
    """For each unit, the first time only, as when an image is decoded."""
    stored_bytes: float
    """Of each unit's scores."""
    prepared_bytes: float
    """Of each unit's input, where that is kept after decoding or tokenising."""
    weight_bytes: float
    memory: float
    """The bytes that the process held, with the data and one model."""


class Work(NamedTuple):
    """What a command is about to do."""

    checkpoints: Sequence[Checkpoint]
    passes: Sequence[tuple[Examples, int]]
    """Each set of rows, and how many times in all it goes through a model."""
    outlooks: Sequence[str] = ()
    """Sentences about work that the passes leave out."""
    weight_copies: int = 0
    """How many tensors as large as the model it holds beside the model."""


def work_of(profiler: Profiler) -> Work:
    runs = [each.run for each in profiler.scored]
    checkpoints = [each for run in runs for each in run.checkpoints]
    requests = sorted((each for _, each in profiler.first_round()), key=lambda each: each.at is None)
    passes = {
        forward.source: (forward.examples, len(checkpoints if each.at is None else runs))
        for each in requests
        for forward in each.measurement.passes
    }
    return Work(checkpoints, list(passes.values()), [plan.outlook for plan in profiler.later.values()])


def announce(prepared: Prepared, work: Work) -> None:
    """Print the estimate, if progress is shown. The trial is cached, so a repeated command scores nothing."""
    if not is_shown():
        return
    first, splits, device = prepared.scored[0], prepared.splits, prepared.loader.device
    key = key_of(first.scorer.code, splits.hashes, device.type, torch.get_num_threads())
    is_repeat = prepared.cache.get("estimates", key) is not None
    # The real passes will raise the trial's warnings again.
    with suppress(NonFiniteError), unheard():
        found = prepared.cache.fetch(
            "estimates", key, lambda: _trial(first_predictor(first.run, prepared.loader), splits)
        )
        sentences = [
            _sentence(_Trial(*found["trial"]), work, device),
            *work.outlooks,
            "Results that are already in the cache will shorten this." * is_repeat,
        ]
        tell(" ".join(filter(None, sentences)))


def _sentence(trial: _Trial, work: Work, device: torch.device) -> str:
    checkpoints, passes = work.checkpoints, [(_units(rows), times) for rows, times in work.passes]
    once, scored = sum(size for size, _ in passes), sum(map(prod, passes))
    read = sum(_bytes_to_read(each, trial.weight_bytes) for each in checkpoints)
    seconds = scored * trial.seconds + once * trial.first_seconds + read / _BYTES_READ_A_SECOND
    seconds += len(checkpoints) * _SECONDS_A_CHECKPOINT + _SECONDS_TO_REPORT
    stored = scored * trial.stored_bytes
    downloads = min(sum(isinstance(each.source, Revision) for each in checkpoints), ON_DISK)
    in_memory, on_disk = space_for(round(once * trial.prepared_bytes))
    disk = _size(stored + on_disk + downloads * trial.weight_bytes + _DISK_TO_REPORT)
    # The next checkpoint is read while this one is scored.
    held = trial.memory + read / len(checkpoints) + stored + in_memory + _MEMORY_TO_REPORT
    copies = work.weight_copies * trial.weight_bytes
    if device.type == "cpu":
        memory = f"{_size(held + copies)} of memory"
    else:
        memory = f"{_size(held)} of memory, {_size(trial.weight_bytes + copies)} on {device} for the weights,"
    return (
        f"Estimate for {counted(len(checkpoints), 'checkpoint')}: {_duration(seconds, floor)} to "
        f"{_duration(_FURTHER_ROUNDS * seconds, ceil)}{' on one worker' * is_remote()}, with about {memory} "
        f"and {disk} of disk."
    )


def _trial(predictor: Predictor, splits: Splits) -> Arrays:
    """Score ever more new rows until that takes long enough to time, and then the last of them again."""

    def timed(examples: Examples) -> tuple[float, Arrays]:
        start = perf_counter()
        with private_randomness(0):
            scores = splits.task.run(predictor, Pass(splits.task, examples), {}, ignore)
        return perf_counter() - start, scores

    timed(splits.test[:1])  # The first call sets up kernels and threads.
    single = timed(splits.test[:1])[0]
    count, enough = 1, np.clip(_SINGLE_ROWS * single, _SHORTEST_TRIAL, _LONGEST_TRIAL)
    most = _MOST_OF_THE_ROWS * len(splits.test)
    while (first := timed(rows := splits.test[count : 4 * count])[0]) < enough and 4 * count < most:
        count *= 4
    (again, scores), units = timed(rows), _units(rows)
    found = _Trial(
        seconds=min(first, again) / units,
        first_seconds=(first - again) / units if first > _BEYOND_NOISE * again else 0.0,
        stored_bytes=sum(each.nbytes for each in scores.values()) / units,
        prepared_bytes=splits.task.preprocessing.kept_bytes(rows.x) / units
        if splits.task.scores_examples
        else 0,
        weight_bytes=sum(each.nbytes for each in predictor.model.parameters()),
        memory=psutil.Process().memory_info().rss,
    )
    return {"trial": np.array(found)}


def _units(examples: Examples) -> int:
    """The tokens that the model reads for these examples, or else their number."""
    if examples.contexts is not None:
        return sum({each.tobytes(): len(each) for each in examples.contexts}.values())
    if examples.lengths is not None:
        return int(examples.lengths.sum())
    return examples.x.size if examples.kind == "tokens" else len(examples)


def _bytes_to_read(checkpoint: Checkpoint, weight_bytes: float) -> float:
    """An adapter's files are smaller than the model. A Trainer's are larger, but not all are read."""
    with suppress(OSError):
        return min(sum(each.stat().st_size for each in checkpoint.files) or weight_bytes, weight_bytes)
    return weight_bytes


def _size(count: float) -> str:
    return decimal(int(count), precision=int(count >= 1e9))


def _duration(seconds: float, rounded: Callable[[float], int]) -> str:
    """Rounded to a step that does not promise more than the estimate knows."""
    if seconds < 120:
        return f"{5 * max(rounded(seconds / 5), 1)} s"
    return f"{rounded(seconds / 60)} min" if seconds < 5400 else f"{rounded(seconds / 360) / 10} h"
