"""From what the user named to checkpoints in order."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from torch import nn

from ontogeny._errors import InputError, file_errors
from ontogeny._models.base_model import base_checkpoint, base_folder
from ontogeny._models.files import home_of, stored_files, weight_files
from ontogeny._models.hub import hub_run
from ontogeny._models.names import is_set_aside, is_weight_file, step_in_name
from ontogeny._models.numbering import (
    NAME_THE_STEP,
    ONE_RUN_A_FOLDER,
    check_one_run,
    epoch_in_name,
    steps_in_names,
)
from ontogeny._models.progress import Progress, check_succession, check_versions, stored_progress
from ontogeny._models.run import Checkpoint, Run
from ontogeny._runtime.notes import as_input, assume
from ontogeny._schema.base import Notice

RunSource: TypeAlias = str | os.PathLike[str] | nn.Module

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?(@\w[\w./-]{0,199})?")


def find_run(
    source: RunSource,
    *,
    steps: Collection[int] | None = None,
    allow_pickle: bool = False,
    complete: Callable[[Run], Run] = lambda run: run,
) -> Run:
    """A folder of checkpoints, one checkpoint, a model on the Hugging Face hub, or a live model.

    `steps` chooses among the checkpoints that it has once it is `complete`.
    """
    if isinstance(source, nn.Module):
        return complete(Run(type(source).__name__, (Checkpoint(None, type(source).__name__, source),)))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a run.", "Give a path, a model name or a module.")
    path = Path(source).expanduser()
    with file_errors(source, "read this run", "Check the path and its permissions."):
        if str(source) and path.exists():
            run = _local_run(as_input(path), allow_pickle)
        elif isinstance(source, str) and _could_be_on_hub(source):
            run = hub_run(source, steps)
        else:
            raise InputError("there is no such file or folder.", "Check the path to the checkpoints.", source)
    return complete(run) if steps is None else _at_steps(complete(run), steps)


def from_base(run: Run, named: Run | None) -> Run:
    """With what fine-tuning started from as step 0: the named model, or else the base of its adapters."""
    own = run.checkpoints
    if named is not None:
        if len(named.checkpoints) > 1:
            assume(
                "the base",
                f"Of {named.name} the last checkpoint is the base.",
                "If not, give --base the checkpoint itself.",
            )
        run = replace(run, base=replace(named.checkpoints[-1], step=0), homes=run.homes + named.homes)
    elif own[0].step == 0 or run.base is None:
        return run
    assert run.base is not None
    if own[0].step is None:
        assume(
            f"the step of {run.name}",
            "It states none, and is called step 1.",
            "To date it, put the step in its name.",
        )
    return replace(
        run, checkpoints=(run.base, *(replace(each, step=each.step or 1) for each in own if each.step != 0))
    )


def _could_be_on_hub(name: str) -> bool:
    """A mistyped `runs/gpt` beside an existing `runs` folder is no reason to ask the hub."""
    model = name.partition("@")[0]
    return _HUB_NAME.fullmatch(name) is not None and not ("/" in model and Path(model).parent.is_dir())


def _local_run(path: Path, allow_pickle: bool) -> Run:
    entries = _entries(path)
    progress = _progress_of(entries, path, allow_pickle)
    found = [
        Checkpoint(stated.step, str(entry), entry.absolute(), tuple(stored_files(entry.absolute())))
        for entry, stated in progress.items()
    ]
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
        raise InputError(cause, NAME_THE_STEP, path)
    notices = []
    if stepped and (left_out := [checkpoint for checkpoint in found if checkpoint.step is None]):
        message = f"{path}: left out {_listed(left_out)}, for which no step is stated. {NAME_THE_STEP}"
        notices.append(Notice(code="step_unknown", message=message))
    ordered = _one_per_step(stepped, path) or found
    check_succession([(Path(each.path), progress[Path(each.path)]) for each in ordered], path)
    check_versions(entries, path)
    homes = (path, *(Path(checkpoint.path) for checkpoint in reversed(ordered)))
    if Path(ordered[0].path) == path:
        homes += (path.absolute().parent,)
    folders = (home_of(Path(checkpoint.path).absolute()) for checkpoint in reversed(ordered))
    adapter = next(filter(base_folder, folders), None)
    homes += tuple(filter(None, [adapter and base_folder(adapter)]))
    base = None if adapter is None else base_checkpoint(adapter)
    counted = [each for each in progress.values() if each.step is not None]
    in_epochs = any(each.step for each in counted) and all(each.step == each.epoch for each in counted)
    run = Run(str(path), tuple(ordered), tuple(filter(Path.is_dir, homes)), tuple(notices), base)
    return replace(run, clock="epoch") if in_epochs else run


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


def _progress_of(entries: list[Path], folder: Path, allow_pickle: bool) -> dict[Path, Progress]:
    """What each checkpoint stores, completed from its name. One that only repeats another is dropped."""
    stored = {entry: stored_progress(entry, allow_pickle=allow_pickle) for entry in entries}
    names = {entry: entry.absolute().name for entry in entries}
    check_one_run(list(names.values()), folder)
    steps = steps_in_names([names[entry] for entry in entries if stored[entry].step is None], folder)
    progress = {
        entry: replace(
            each,
            step=steps.get(names[entry], each.step),
            epoch=epoch_in_name(names[entry]) if each.epoch is None else each.epoch,
        )
        for entry, each in stored.items()
    }
    if len(entries) > 1 and all(each.step is None for each in progress.values()):
        return _by_epoch(progress, folder)
    # Where the names count epochs, timm's last.pth.tar is a copy of the checkpoint with its epoch.
    counted = {each.epoch for each in progress.values() if each.step is not None and each.step == each.epoch}
    return {
        entry: each for entry, each in progress.items() if each.step is not None or each.epoch not in counted
    }


def _by_epoch(progress: dict[Path, Progress], folder: Path) -> dict[Path, Progress]:
    epochs = [each.epoch for each in progress.values()]
    if any(epoch is None or epoch % 1 for epoch in epochs):
        return progress
    if len(set(epochs)) < len(epochs) and not any("best" in entry.name for entry in progress):
        return progress
    assume(str(folder), "No checkpoint states a step, so its epoch stands for it.", NAME_THE_STEP)
    return {entry: replace(each, step=int(each.epoch or 0)) for entry, each in progress.items()}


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
            raise InputError(cause, ONE_RUN_A_FOLDER, folder)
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
