"""The runs that are named, and how their checkpoints are loaded."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ontogeny._commands.profile.options import RunOptions
from ontogeny._errors import InputError
from ontogeny._models.loading.loader import Loader
from ontogeny._models.loading.precision import choose_dtype
from ontogeny._models.run import Run
from ontogeny._models.runs.find import RunSource, find_run, from_base
from ontogeny._models.user_code import FunctionSource, load_function
from ontogeny._runtime.device import choose_device
from ontogeny._tasks.registry import TASKS


def find_runs(
    own: list[RunSource],
    others: list[RunSource],
    base: RunSource | None,
    options: RunOptions,
    *,
    builds: bool,
) -> list[Run]:
    """A function that `builds` the model does not load adapters, and so not their base."""
    if not own:
        raise InputError("No run was given.", "Name a folder of checkpoints.")
    find = partial(find_run, allow_pickle=options.allow_pickle)
    named = None if base is None else find(base)

    find = partial(
        find, steps=options.steps, base=named, builds=builds, complete=partial(from_base, named=named)
    )
    runs = [find(source) for source in (*own, *others)]
    if len(set(runs)) < len(runs):
        raise InputError("The same run is named twice.", "Name each run once.")
    return runs


def loader_for(
    runs: list[Run],
    options: RunOptions,
    device: str | torch.device | None,
    model: FunctionSource | None,
    forward: FunctionSource | None,
    tokenizer: Any = None,
) -> Loader:
    chosen, dtype = choose_device(device), options.dtype if "dtype" in options.model_fields_set else None
    return Loader(
        chosen,
        choose_dtype(dtype, chosen, runs, allow_pickle=options.allow_pickle),
        build=function_if_given(model, "--model"),
        forward=function_if_given(forward, "--forward"),
        task=options.task,
        tasks=TASKS,
        allow_pickle=options.allow_pickle,
        trust_remote_code=options.trust_remote_code,
        tokenizer=tokenizer,
    )


def function_if_given(source: FunctionSource | None, option: str) -> Callable[..., Any] | None:
    return None if source is None else load_function(source, option)
