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
from ontogeny._models.loading.base_model import whole_model, with_base_models
from ontogeny._models.loading.files import ADAPTER_CONFIG, home_of, is_adapter, stored_files
from ontogeny._models.run import Checkpoint, Run
from ontogeny._models.runs.entries import entries_in, run_within
from ontogeny._models.runs.final_model import with_final_model
from ontogeny._models.runs.hub import hub_run
from ontogeny._models.runs.names import is_gguf, listed, step_in_name
from ontogeny._models.runs.numbering import (
    NAME_THE_STEP,
    ONE_RUN_A_FOLDER,
    check_one_run,
    epoch_in_name,
    steps_in_names,
)
from ontogeny._models.runs.progress import (
    Progress,
    check_succession,
    check_versions,
    newest_launch,
    stored_progress,
)
from ontogeny._runtime.notes import as_input, assume
from ontogeny._schema.base import Notice

RunSource: TypeAlias = str | os.PathLike[str] | nn.Module

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?(@\w[\w./-]{0,199})?")


def find_run(
    source: RunSource,
    *,
    steps: Collection[int] | None = None,
    allow_pickle: bool = False,
    base: Run | None = None,
    builds: bool = False,
    complete: Callable[[Run], Run] = lambda run: run,
) -> Run:
    """A folder of checkpoints, one checkpoint, a model on the Hugging Face hub, or a live model.

    Adapters whose own base model is not at hand are applied to `base`, and to none if the user's function
    `builds` the model. `steps` chooses among the checkpoints that the run has once it is `complete`.
    """
    if isinstance(source, nn.Module):
        return complete(Run(type(source).__name__, (Checkpoint(None, type(source).__name__, source),)))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a run.", "Give a path, a model name or a module.")
    path = Path(source).expanduser()
    with file_errors(source, "read this run", "Check the path and its permissions."):
        if str(source) and path.exists():
            run = _local_run(run_within(as_input(path)), allow_pickle)
        elif isinstance(source, str) and _could_be_on_hub(source):
            run = hub_run(source, steps)
        else:
            raise InputError("there is no such file or folder.", "Check the path to the checkpoints.", source)
        run = run if builds else with_base_models(run, None if base is None else _starting_point(base))
    return complete(run) if steps is None else _at_steps(complete(run), steps)


def from_base(run: Run, named: Run | None) -> Run:
    """With what fine-tuning started from as step 0: the named model, or else the base of its adapters."""
    own = run.checkpoints
    # The adapters' own base is loaded with their tokens, and is no checkpoint if it lacks their head.
    if named is not None and not _is_applied_to(run, start := _starting_point(named)):
        if len(named.checkpoints) > 1:
            assume(
                "the base",
                f"The base model is the {'final model' if named.final else 'last checkpoint'} of "
                f"{named.name}.",
                "To use another checkpoint, give its path as --base.",
            )
        run = replace(run, base=replace(start, step=0), homes=run.homes + named.homes)
    elif own[0].step == 0 or run.base is None:
        return run
    assert run.base is not None
    if own[0].step is None:
        assume(
            f"the step of {run.name}",
            "The checkpoint has no step, so it is treated as step 1.",
            "To set its step, put the step in its name.",
        )
    return replace(
        run, checkpoints=(run.base, *(replace(each, step=each.step or 1) for each in own if each.step != 0))
    )


def _could_be_on_hub(name: str) -> bool:
    """A mistyped `runs/gpt` beside an existing `runs` folder is no reason to ask the hub."""
    model = name.partition("@")[0]
    return _HUB_NAME.fullmatch(name) is not None and not ("/" in model and Path(model).parent.is_dir())


def _is_applied_to(run: Run, model: Checkpoint) -> bool:
    bases = {each.applied_to.folder.resolve() for each in run.checkpoints if each.applied_to}
    return bool(bases) and (folder := whole_model(model)) is not None and folder.resolve() in bases


def _starting_point(run: Run) -> Checkpoint:
    """What a fine-tune that names this run starts from."""
    return run.final or run.checkpoints[-1]


def _local_run(path: Path, allow_pickle: bool) -> Run:
    if not (entries := entries_in(path)):
        raise InputError(
            "no checkpoints were found here.",
            "Name the folder that directly holds checkpoint-N folders or files such as step_100.pt, "
            "or record the run with ontogeny.Recorder.",
            path,
        )
    progress = _progress_of([each for each in entries if each != path] or entries, path, allow_pickle)
    counted = [each for each in progress.values() if each.step is not None]
    in_epochs = any(each.step for each in counted) and all(each.step == each.epoch for each in counted)
    if path in entries and path not in progress:
        progress[path] = stored_progress(path, allow_pickle=allow_pickle)
    progress, final = with_final_model(newest_launch(progress, path), path, allow_pickle=allow_pickle)
    found = {
        entry: Checkpoint(stated.step, str(entry), entry.absolute(), tuple(stored_files(entry.absolute())))
        for entry, stated in progress.items()
    }
    left_out = [entry for entry, stated in progress.items() if stated.step is None]
    if len(left_out) == len(found) > 1:
        cause = (
            f"the order of {listed(left_out)} is ambiguous: neither their names nor their contents give "
            "a step."
        )
        raise InputError(cause, NAME_THE_STEP, path)
    notices = []
    if 0 < len(left_out) < len(found):
        names = listed([each for each in left_out if each != path])
        names = " and ".join(filter(None, [names, "the model in the folder itself" * (path in left_out)]))
        message = f"{path}: left out {names}, for which no step is stated. {NAME_THE_STEP}"
        notices.append(Notice(code="step_unknown", message=message))
    ordered = _one_per_step({each: progress[each].step for each in progress}, path) or left_out
    check_succession([(each, progress[each]) for each in ordered], path)
    check_versions(entries, path)
    _note_merged_models(ordered, path)
    homes = [path, *reversed(ordered), *(each for each in entries if each not in progress)]
    homes += [*map(home_of, homes), *([path.absolute().parent] if ordered[0] == path else [])]
    return Run(
        str(path),
        tuple(found[each] for each in ordered),
        (*filter(is_gguf, ordered), *filter(Path.is_dir, dict.fromkeys(homes))),
        tuple(notices),
        clock="epoch" if in_epochs else "step",
        final=found[final] if final in ordered else None,
    )


def _note_merged_models(entries: list[Path], folder: Path) -> None:
    if any((each / ADAPTER_CONFIG).is_file() and not is_adapter(each) for each in entries):
        assume(
            str(folder),
            "There is a complete model beside the adapter, and the adapter's base model is not on this "
            "disk. The complete model is assumed to have the adapter merged in, and is scored.",
            "If it is the base, set base_model_name_or_path in adapter_config.json to its folder.",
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
    assume(str(folder), "No checkpoint has a step, so epochs are used instead.", NAME_THE_STEP)
    return {entry: replace(each, step=int(each.epoch or 0)) for entry, each in progress.items()}


def _one_per_step(steps: dict[Path, int | None], folder: Path) -> list[Path]:
    """`last.ckpt` and `best.pt` give way to the checkpoint that has their step in its name."""
    by_step = defaultdict(list)
    for entry, step in steps.items():
        if step is not None:
            by_step[step].append(entry)
    ordered = []
    for step, same in sorted(by_step.items()):
        named = [entry for entry in same if step_in_name(entry.name) is not None]
        if len(named) > 1:
            cause = f"{listed(named)} are all at step {step}, so their order is ambiguous."
            raise InputError(cause, ONE_RUN_A_FOLDER, folder)
        ordered.append((named or same)[0])
    return ordered


def _at_steps(run: Run, steps: Collection[int]) -> Run:
    known = [checkpoint.step for checkpoint in run.checkpoints if checkpoint.step is not None]
    if absent := sorted(set(steps) - set(known)):
        remedy = f"Give --steps some of the run's steps: {', '.join(map(str, known)) or 'it has none'}."
        raise InputError(f"there is no checkpoint at step {absent[0]}.", remedy, run.name)
    return replace(run, checkpoints=tuple(each for each in run.checkpoints if each.step in steps))
