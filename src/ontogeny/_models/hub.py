"""A model on the Hugging Face hub. Its `stepN` branches are its run."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import tqdm as hub_progress

from ontogeny._errors import InputError, describe
from ontogeny._models.run import Checkpoint, Run, UnreadableError
from ontogeny._schema.base import Notice
from ontogeny._stats.sampling import log_spaced

MOST_REVISIONS = 20

_STEP_BRANCH = re.compile(r"step[-_]?(\d+)(-.*)?")
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "*.py"]


def hub_run(name: str, *, thin: bool) -> Run:
    """Only the configuration and tokenizer are fetched here; each revision's weights when they are needed."""
    try:
        hub.hf_hub_download(name, "config.json")
        home = _snapshot(name, "main", _SMALL_FILES)
    except Exception as error:  # The client's errors share no base class.
        cause = f"there is no such file or folder, and as a model name {_why(error)}."
        remedy = "Check the path or name. For a private or gated model, log in with `hf auth login`."
        raise InputError(cause, remedy, name) from error
    branches, why_none = _step_branches(name)
    if not branches:
        notice = Notice(code="no_step_revisions", message=f"{name}: {why_none}, so only `main` is profiled.")
        return Run(name, (Checkpoint(None, name, partial(download, name, "main")),), (home,), (notice,))
    steps, notices = sorted(branches), []
    if thin and len(steps) > MOST_REVISIONS:
        message = f"{name}: {MOST_REVISIONS} of {len(steps)} revisions are profiled. --steps chooses others."
        steps = log_spaced(steps, MOST_REVISIONS)
        notices.append(Notice(code="revisions_sampled", message=message))
    checkpoints = (
        Checkpoint(step, f"{name}@{branches[step]}", partial(download, name, branches[step]))
        for step in steps
    )
    return Run(name, tuple(checkpoints), (home,), tuple(notices))


def _step_branches(name: str) -> tuple[dict[int, str], str]:
    try:
        names = [branch.name for branch in hub.list_repo_refs(name).branches]
    except Exception as error:
        return {}, f"its revisions could not be listed ({_why(error)})"
    matches = filter(None, map(_STEP_BRANCH.fullmatch, names))
    return {int(match[1]): match[0] for match in matches}, "it has no stepN revisions"


def download(name: str, revision: str) -> Path:
    try:
        folder = _snapshot(name, revision, [*_SMALL_FILES, "model*.safetensors"])
        if not any(folder.glob("model*.safetensors")):
            folder = _snapshot(name, revision, [*_SMALL_FILES, "pytorch_model*.bin"])
    except Exception as error:
        raise UnreadableError(_why(error)) from error
    return folder


class _NoBar(hub_progress):
    def __init__(self, *args: object, **options: object) -> None:
        super().__init__(*args, **{**options, "disable": True})


def _snapshot(name: str, revision: str, patterns: list[str]) -> Path:
    options: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": ["*/*"], "tqdm_class": _NoBar}
    return Path(hub.snapshot_download(name, revision=revision, **options))


def _why(error: BaseException) -> str:
    """The client reports a refusal as a connection error; the answer that it got is among the causes."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            verb = {401: "does not know it or wants a login", 403: "refused it", 404: "does not have it"}
            return f"the hub {verb.get(status, 'failed')}, HTTP {status}"
        cause = cause.__cause__
    return f"it could not be fetched from the hub, {describe(error)}"
