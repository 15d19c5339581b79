"""The model that a PEFT adapter was trained on: where it lies, and the shape that the adapter needs."""

import copy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ontogeny._errors import InputError
from ontogeny._models.downloads import download
from ontogeny._models.files import json_in, read_checkpoint, stored_files
from ontogeny._models.pretrained import load_pretrained, quietly
from ontogeny._models.run import Checkpoint, UnreadableError
from ontogeny._models.state_dicts import unmap
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import key_of, stamp_of
from ontogeny._runtime.notes import assume

_TASKS = {
    "CAUSAL_LM": "causal",
    "SEQ_CLS": "classification",
    "SEQ_2_SEQ_LM": "seq2seq",
    "TOKEN_CLS": "token-classification",
}
_HEADS = ("classifier.weight", "score.weight", "classifier.out_proj.weight")

_last_read: dict[str, nn.Module] = {}
"""The one base that this process keeps. Only copies of it are handed out."""


def base_folder(folder: Path) -> Path | None:
    """Where the base model of the adapter in `folder` lies. None if it holds no adapter."""
    config = json_in(folder / "adapter_config.json")
    return _located(config, folder) if config else None


def base_checkpoint(adapter: Path) -> Checkpoint | None:
    """The base as step 0. None if the adapter brings a head that the base lacks, whose start is lost."""
    config = json_in(adapter / "adapter_config.json")
    if not config:
        return None
    base = _located(config, adapter)
    try:
        classes = _classes(_own(read_checkpoint(adapter, allow_pickle=False)))
    except (UnreadableError, InputError):
        return None
    stated = json_in(base / "config.json")
    classifies = "Classification" in str(stated.get("architectures"))
    if classes is not None and not (classifies and len(stated.get("id2label") or range(2)) == classes):
        return None
    name = "@".join(filter(None, (config["base_model_name_or_path"], config.get("revision"))))
    return Checkpoint(0, name, base, base_of=adapter)


def load_base(adapter: Path, saved: Mapping[str, Any], where: str, task: str | None, **options: Any) -> Any:
    """A fresh copy of the base, with room for the head and the tokens of the adapter that `saved` holds."""
    config, own = json_in(adapter / "adapter_config.json"), _own(saved)
    if not config:
        raise UnreadableError("its adapter_config.json is missing or damaged")
    base = _located(config, adapter)
    if (classes := _classes(own)) is not None:
        options["num_labels"] = classes
    task = task or _TASKS.get(config.get("task_type", ""))
    stamps = [(str(file), stamp_of(file)) for file in stored_files(base)]
    key = key_of(stamps, task, sorted(options.items()), sorted(own))
    if key not in _last_read:
        _last_read.clear()
        _last_read[key] = _read(base, own, where, task=task, **options)
    model = copy.deepcopy(_last_read[key])
    if (tokens := _vocabulary(model, own, adapter, base)) is not None:
        with quietly(), private_randomness(0):
            model.resize_token_embeddings(tokens)  # type: ignore[operator]
    return model


def _read(base: Path, own: Mapping[str, Any], where: str, **options: Any) -> nn.Module:
    try:
        return unmap(load_pretrained(base, where, supplied=own.__contains__, **options))
    except InputError as error:
        if "is missing" not in error.cause:
            raise
        remedy = (
            "Neither the adapter nor its base has it. Train with that layer in the adapter's modules_to_save."
        )
        raise InputError(error.cause, remedy, where) from error


def _own(saved: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Under the names that the base gives them."""
    return {key.removeprefix("base_model.model."): tensor for key, tensor in saved.items()}


def _classes(own: Mapping[str, torch.Tensor]) -> int | None:
    return next((len(own[head]) for head in _HEADS if head in own), None)


def _vocabulary(model: Any, own: Mapping[str, torch.Tensor], adapter: Path, base: Path) -> int | None:
    """The number of tokens that the adapter was trained with, if it is not the base's."""
    if model.main_input_name != "input_ids":
        return None
    layers = {model.get_input_embeddings(), model.get_output_embeddings()} - {None}
    weights = {name: module.weight for name, module in model.named_modules() if module in layers}
    saved = {
        id(weight): len(own[key])
        for name, weight in weights.items()
        for inner in ("", ".base_layer", ".token_adapter.base_layer")
        if (key := f"{name}{inner}.weight") in own
    }
    rows, tokens = len(model.get_input_embeddings().weight), max(saved.values(), default=0)
    if not saved and (added := _tokens_in(adapter)) > rows and added > _tokens_in(base):
        tokens = added
    if tokens > rows and any(id(weight) not in saved for weight in weights.values()):
        assume(
            str(base),
            "The adapter adds tokens whose embeddings were not all saved, so they get the mean one.",
            "Train with the embeddings and the output layer in the adapter's modules_to_save.",
            doubt="embeddings_not_saved",
        )
    return None if tokens in (0, rows) else tokens


def _tokens_in(folder: Path) -> int:
    """One past the last token that was added to the folder's tokenizer."""
    ids = [token["id"] for token in json_in(folder / "tokenizer.json").get("added_tokens", ())]
    return 1 + max([*ids, *json_in(folder / "added_tokens.json").values()], default=-1)


def _located(config: Mapping[str, Any], adapter: Path) -> Path:
    name, revision = str(config.get("base_model_name_or_path") or ""), str(config.get("revision") or "main")
    try:
        return Path(name).absolute() if name and Path(name).is_dir() else _downloaded(name, revision)
    except UnreadableError as error:
        at = "" if revision == "main" else f"at revision {revision!r} "
        remedy = "Set base_model_name_or_path in its adapter_config.json to the base model's folder or name."
        raise InputError(
            f"its base model {name!r} is no folder, and {at}{error}.", remedy, adapter
        ) from error


@cache
def _downloaded(name: str, revision: str) -> Path:
    return download(name, revision)
