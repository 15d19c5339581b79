"""The settings in which several runs differ, from the files beside their checkpoints or else their names."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ontogeny._models.run import Run
from ontogeny._models.runs.training_files import Training, folders_of, saved_arguments

_FILES = ("training_args.bin", "adapter_config.json", "config.json")
_BOOKKEEPING = re.compile(
    r"^(_|(save|logging|eval|dataloader|hub|report|push|do|disable)_)|_eval_|^local_rank$"
)
_NAMED_CHOICE = re.compile(
    r"(^|_)(type|optim|act|activation|function|dtype|modules|strategy)$|^base_model_name"
)
"""Other texts are never read, since they may be a prompt, a path or an access token."""
_IN_A_NAME = re.compile(r"(?<![a-z0-9])([a-z]+)[=_-]?(\d+(?:\.\d+)?(?:e-?\d+)?)(?![a-z0-9])", re.IGNORECASE)
_COUNTERS = {"run", "trial", "version", "v", "exp", "experiment", "job", "rep", "checkpoint", "step", "epoch"}


def is_seed(name: str) -> bool:
    return "seed" in name.lower()


def differing_settings(runs: Sequence[tuple[Run, Training]]) -> dict[str, list[str]]:
    """Return each setting that all runs state and that is not the same in all, with each run's value."""
    found = _differing([_stated(*each) for each in runs])
    if all(map(is_seed, found)):
        found = _differing([_in_name(run.name) for run, _ in runs]) | found
    return dict(sorted(found.items(), key=lambda each: is_seed(each[0])))


def _differing(settings: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    shared = (name for name in settings[0] if all(name in each for each in settings))
    values = {name: [each[name] for each in settings] for name in shared}
    return {name: each for name, each in values.items() if len(set(each)) > 1}


def _in_name(name: str) -> dict[str, str]:
    """As in sweep/lr0.01_wd=1e-4."""
    return {key: value for key, value in _IN_A_NAME.findall(name) if key.lower() not in _COUNTERS}


def _stated(run: Run, training: Training) -> dict[str, str]:
    settings: dict[str, Any] = {}
    for name in _FILES:
        if path := next(filter(Path.is_file, (folder / name for folder in folders_of(run))), None):
            with suppress(Exception):  # Where a damaged file matters, the code that needs it says so.
                read = saved_arguments(path) if path.suffix == ".bin" else json.loads(path.read_bytes())
                settings |= {key: value for key, value in read.items() if key not in settings}
    if training.is_recorded and training.arguments:
        settings |= training.arguments.model_dump(exclude={"row_length"})
    if "learning_rate" not in settings and len(rates := training.log.learning_rate.values):
        # A log may miss the very peak, so only its first digit is compared.
        settings["peak learning rate"] = float(f"{rates.max():.1g}")
    shown = {name: _shown(name, value) for name, value in settings.items() if not _BOOKKEEPING.search(name)}
    return {name: value for name, value in shown.items() if value is not None}


def _shown(name: str, value: Any) -> str | None:
    """None for a value that is neither a number, nor a switch, nor a named choice."""
    if value is None or isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if not _NAMED_CHOICE.search(name):
        return None
    value = getattr(value, "given", value)  # A pickled enum's last argument is its value or its name.
    parts = [value] if isinstance(value, str) else value[-1:] if isinstance(value, tuple) else value
    is_text = isinstance(parts, list | tuple) and all(isinstance(each, str) for each in parts)
    return ", ".join(sorted(parts)) if is_text and parts else None
