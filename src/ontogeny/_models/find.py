"""From what the user named to checkpoints in order."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from torch import nn

from ontogeny._errors import InputError, file_errors
from ontogeny._models.adapters import base_folder
from ontogeny._models.files import stored_step, weight_files
from ontogeny._models.hub import hub_run
from ontogeny._models.names import is_set_aside, is_weight_file, step_in_name
from ontogeny._models.run import Checkpoint, Run
from ontogeny._schema.base import Notice

RunSource: TypeAlias = str | os.PathLike[str] | nn.Module

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?")
_NAME_THE_STEP = "Put the step in each name, as in step_100.pt, or record the run with ontogeny.Recorder."


def find_run(source: RunSource, *, steps: Collection[int] | None = None, allow_pickle: bool = False) -> Run:
    """A folder of checkpoints, one checkpoint, a model on the Hugging Face hub, or a live model."""
    if isinstance(source, nn.Module):
        return Run(type(source).__name__, (Checkpoint(None, type(source).__name__, source),))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a run.", "Give a path, a model name or a module.")
    path = Path(source).expanduser()
    with file_errors(source, "read this run", "Check the path and its permissions."):
        if str(source) and path.exists():
            run = _local_run(path, allow_pickle)
        elif isinstance(source, str) and _could_be_on_hub(source):
            run = hub_run(source, thin=steps is None)
        else:
            raise InputError("there is no such file or folder.", "Check the path to the checkpoints.", source)
    return run if steps is None else _at_steps(run, steps)


def _could_be_on_hub(name: str) -> bool:
    """A mistyped `runs/gpt` beside an existing `runs` folder is no reason to ask the hub."""
    return _HUB_NAME.fullmatch(name) is not None and not ("/" in name and Path(name).parent.is_dir())


def _local_run(path: Path, allow_pickle: bool) -> Run:
    found = [_checkpoint(entry, allow_pickle) for entry in _entries(path)]
    stepped = [checkpoint for checkpoint in found if checkpoint.step is not None]
    if not found:
        raise InputError(
            "no checkpoints were found here.",
            "Name the folder that directly holds checkpoint-N folders or files such as step_100.pt, "
            "or record the run with ontogeny.Recorder.",
            path,
        )
    if not stepped and len(found) > 1:
        cause = f"the order of {_listed(found)} is ambiguous: neither names nor contents state a step."
        raise InputError(cause, _NAME_THE_STEP, path)
    notices = []
    if stepped and (left_out := [checkpoint for checkpoint in found if checkpoint.step is None]):
        message = f"{path}: left out {_listed(left_out)}, for which no step is stated. {_NAME_THE_STEP}"
        notices.append(Notice(code="step_unknown", message=message))
    ordered = _one_per_step(stepped, path) or found
    homes = (path, *(Path(checkpoint.path) for checkpoint in reversed(ordered)))
    if Path(ordered[0].path) == path:
        homes += (path.absolute().parent,)
    homes += tuple(filter(None, [base_folder(Path(ordered[0].path))]))
    return Run(str(path), tuple(ordered), tuple(home for home in homes if home.is_dir()), tuple(notices))


def _entries(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in sorted(path.iterdir()) if not is_set_aside(child.name)]
    folders = [child for child in children if child.is_dir() and _is_checkpoint_folder(child)]
    files = [child for child in children if is_weight_file(child) and "-of-" not in child.name]
    own = weight_files(path)
    if (
        own
        and all(file.name.startswith(("model", "pytorch_model", "adapter_model")) for file in own)
        and len(files) <= 2
    ):
        # The folder is a checkpoint itself. Beside checkpoint-N folders, it is the Trainer's final copy.
        others = [file for file in files if step_in_name(file.name) is not None]
        return folders + others or [path]
    return folders + files


def _is_checkpoint_folder(folder: Path) -> bool:
    return bool(weight_files(folder)) or (
        (folder / "config.json").is_file() and step_in_name(folder.name) is not None
    )


def _checkpoint(path: Path, allow_pickle: bool) -> Checkpoint:
    step = stored_step(path, allow_pickle=allow_pickle)
    return Checkpoint(
        step_in_name(path.absolute().name) if step is None else step, str(path), path.absolute()
    )


def _one_per_step(checkpoints: list[Checkpoint], folder: Path) -> list[Checkpoint]:
    """`last.ckpt` and `best.pt` give way to the checkpoint that has their step in its name."""
    by_step = defaultdict(list)
    for checkpoint in checkpoints:
        by_step[checkpoint.step or 0].append(checkpoint)
    ordered = []
    for step, same in sorted(by_step.items()):
        named = [checkpoint for checkpoint in same if step_in_name(Path(checkpoint.path).name) is not None]
        if len(named) > 1:
            cause = f"{_listed(named)} are all at step {step}, so their order is ambiguous."
            raise InputError(cause, "Keep one run in each folder, and name several runs one by one.", folder)
        ordered.append((named or same)[0])
    return ordered


def _at_steps(run: Run, steps: Collection[int]) -> Run:
    known = [checkpoint.step for checkpoint in run.checkpoints if checkpoint.step is not None]
    if absent := sorted(set(steps) - set(known)):
        remedy = f"--steps chooses among the run's steps: {', '.join(map(str, known)) or 'none are stated'}."
        raise InputError(f"there is no checkpoint at step {absent[0]}.", remedy, run.name)
    return replace(run, checkpoints=tuple(each for each in run.checkpoints if each.step in steps))


def _listed(checkpoints: list[Checkpoint]) -> str:
    names = [Path(checkpoint.path).name for checkpoint in checkpoints]
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
