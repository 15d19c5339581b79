"""The runs that are named, and how their checkpoints are loaded."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ontogeny._commands.arguments import listed
from ontogeny._commands.options import ScoredOptions
from ontogeny._commands.profile.options import ProfileOptions
from ontogeny._errors import InputError
from ontogeny._models.loading.loader import Loader
from ontogeny._models.loading.precision import choose_dtype
from ontogeny._models.run import Run
from ontogeny._models.runs.find import RunSource, find_run, from_base
from ontogeny._models.user_code import FunctionSource, load_function
from ontogeny._runtime.device import choose_device
from ontogeny._tasks.registry import TASKS, task_named


def find_runs(own: list[RunSource], options: ProfileOptions) -> list[Run]:
    """The experiment's own runs, and then those that it is compared against."""
    if not own:
        raise InputError("No run was given.", "Name a folder of checkpoints.")
    find = partial(find_run, allow_pickle=options.allow_pickle)
    named = None if options.base is None else find(options.base)
    builds = options.model is not None  # Such a function does not load adapters, and so not their base.
    find = partial(
        find, steps=options.steps, base=named, builds=builds, complete=partial(from_base, named=named)
    )
    runs = [find(source) for source in (*own, *listed(options.against))]
    if len(set(runs)) < len(runs):
        raise InputError("The same run is named twice.", "Name each run once.")
    return runs


def loader_for(runs: list[Run], options: ScoredOptions) -> Loader:
    chosen = choose_device(options.device)
    return Loader(
        chosen,
        choose_dtype(options.dtype, chosen, runs, allow_pickle=options.allow_pickle),
        build=function_if_given(options.model, "--model"),
        forward=function_if_given(options.forward, "--forward"),
        loss=function_if_given(options.loss, "--loss"),
        task=task_named(options.task, has_loss=options.loss is not None),
        tasks=TASKS,
        allow_pickle=options.allow_pickle,
        trust_remote_code=options.trust_remote_code,
        tokenizer=options.tokenizer,
    )


def function_if_given(source: FunctionSource | None, option: str) -> Callable[..., Any] | None:
    return None if source is None else load_function(source, option)
