"""PEFT adapters, each merged into a fresh copy of its base model."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from ontogeny._errors import InputError, describe, needing_extra
from ontogeny._models.files import json_in, read_checkpoint, weight_files
from ontogeny._models.hub import download
from ontogeny._models.pretrained import load_pretrained
from ontogeny._models.run import UnreadableError
from ontogeny._models.state_dicts import misfit
from ontogeny._runtime.keys import files_key

_TASKS = {"CAUSAL_LM": "causal", "SEQ_CLS": "classification"}
_HEADS = ("classifier.weight", "score.weight", "classifier.out_proj.weight")


def base_folder(folder: Path) -> Path | None:
    """Where the base model of the adapter in `folder` lies. None if it holds no adapter."""
    config = json_in(folder / "adapter_config.json")
    if not config:
        return None
    name = str(config.get("base_model_name_or_path") or "")
    try:
        return Path(name).absolute() if name and Path(name).is_dir() else _downloaded(name)
    except UnreadableError as error:
        remedy = "Set base_model_name_or_path in its adapter_config.json to the base model's folder or name."
        raise InputError(f"its base model {name!r} is no folder, and {error}.", remedy, folder) from error


def base_key(base: Path) -> str:
    """A run's adapters share their base, so it is read once for as long as its files stay as they are."""
    files = [*weight_files(base), base / "config.json"]
    return _digest(
        tuple((file, file.stat().st_size, file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files)
    )


@cache
def _digest(files: tuple[tuple[Path, int, int, int], ...]) -> str:
    return files_key(file for file, *_ in files)


@cache
def _downloaded(name: str) -> Path:
    return download(name)


def load_adapted(folder: Path, where: str, task: str | None, **options: Any) -> nn.Module:
    with needing_extra("peft", f"The adapter {where}"):
        import peft

    base, saved = base_folder(folder), read_checkpoint(folder, allow_pickle=options["allow_pickle"])
    assert base is not None
    own = {key.removeprefix("base_model.model."): tensor for key, tensor in saved.items()}
    if head := next(filter(own.__contains__, _HEADS), None):
        options["num_labels"] = len(own[head])
    task = task or _TASKS.get(json_in(folder / "adapter_config.json").get("task_type", ""))
    try:
        model = load_pretrained(base, where, task=task, supplied=own.__contains__, **options)
    except InputError as error:
        if "is missing" not in error.cause:
            raise
        remedy = (
            "Neither the adapter nor its base has it. Train with that layer in the adapter's modules_to_save."
        )
        raise InputError(error.cause, remedy, where) from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            adapted = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
            expected = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
            if absent := sorted(expected.keys() - saved.keys()):
                raise misfit(f"{absent[0]!r} is missing from it", "Save the adapter again.", where)
            peft.set_peft_model_state_dict(adapted, saved)
            return adapted.merge_and_unload()
    except InputError:
        raise
    except Exception as error:  # peft has no one exception for an adapter that does not fit.
        remedy = (
            "Only adapters that can be merged, such as LoRA, are read. Check that the base model is the "
            "right one."
        )
        raise InputError(f"the adapter cannot be applied ({describe(error)}).", remedy, where) from error
