"""Reading checkpoint files without running their code."""

import argparse
import json
import pathlib
import pickle
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from ontogeny._errors import InputError, describe
from ontogeny._models.names import is_weight_file
from ontogeny._models.run import UnreadableError

RECORD_FILE = "ontogeny.json"
RECORD_FORMAT = 1

_STEP_KEYS = ("global_step", "step", "iter_num", "iteration")
_USUAL_FILES = ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
# Classes that training scripts leave in checkpoints and that run no code when they are rebuilt.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    pathlib.PosixPath,
    np.dtype,
    np.ndarray,
    np.float64(0).__reduce__()[0],
    np.zeros(0).__reduce__()[0],
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
]


def weight_files(path: Path) -> list[Path]:
    """The files that hold one model's weights. Empty if `path` is a folder without exactly one model."""
    if not path.is_dir():
        return [path]
    for name in _USUAL_FILES:
        if (path / name).is_file():
            return [path / name]
        if shards := json_in(path / f"{name}.index.json").get("weight_map"):
            return [path / shard for shard in sorted(set(shards.values()))]
    files = [file for file in path.iterdir() if is_weight_file(file)]
    return files if len(files) == 1 else []


def read_checkpoint(path: Path, *, allow_pickle: bool) -> Any:
    """What was saved: a state dict, or a dictionary that holds one."""
    contents = [_read_file(file, allow_pickle) for file in weight_files(path)]
    if not contents:
        raise UnreadableError("it holds no weights")
    return contents[0] if len(contents) == 1 else {key: part[key] for part in contents for key in part}


def stored_step(path: Path, *, allow_pickle: bool) -> int | None:
    """The step that the checkpoint itself states."""
    if path.is_dir():
        record = json_in(path / RECORD_FILE)
        if record.get("format", RECORD_FORMAT) != RECORD_FORMAT:
            cause = f"it was recorded in format {record['format']}, which this version cannot read."
            raise InputError(cause, "Upgrade Ontogeny.", path)
        stated = record or json_in(path / "trainer_state.json")
        if stated or any((path / name).is_file() for name in ("config.json", "adapter_config.json")):
            return _step_in(stated)
    files = weight_files(path)
    if len(files) != 1:
        return None
    try:
        return _step_in(
            _header(files[0]) if _is_safetensors(files[0]) else _read_file(files[0], allow_pickle)
        )
    except UnreadableError:
        return None


def logged_loss(path: Path) -> float | None:
    """The evaluation loss that the Trainer logged at this checkpoint's step."""
    state = json_in(path / "trainer_state.json")
    entries = [entry for entry in state.get("log_history") or () if isinstance(entry, dict)]
    losses = [entry.get("eval_loss") for entry in entries if entry.get("step") == state.get("global_step")]
    return next((loss for loss in losses if isinstance(loss, float)), None)


def tensor_names(path: Path) -> list[str]:
    """Without reading the tensors. Empty unless they are in readable safetensors files."""
    names: list[str] = []
    with suppress(Exception):
        for file in filter(_is_safetensors, weight_files(path)):
            with safe_open(file, framework="pt") as handle:
                names += handle.keys()
    return names


def _step_in(content: Any) -> int | None:
    for key in _STEP_KEYS if isinstance(content, Mapping) else ():
        value = content.get(key)
        value = value.item() if getattr(value, "shape", None) == () else value
        if re.fullmatch(r"[0-9]+(\.0)?", str(value)):
            return int(float(value))
    return None


def json_in(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, framework="pt") as handle:
            return handle.metadata() or {}
    except Exception as error:
        raise UnreadableError(describe(error)) from error


def _read_file(path: Path, allow_pickle: bool) -> Any:
    try:
        if _is_safetensors(path):
            return load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            mapped = zipfile.is_zipfile(path)
            return torch.load(path, map_location="cpu", weights_only=not allow_pickle, mmap=mapped)
    except Exception as error:  # A damaged file can fail in any way.
        refused = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and refused:
            cause = f"it holds a pickled {refused[1]}, and loading that could run code."
            raise InputError(cause, "If you trust the file, pass --allow-pickle.", path) from error
        raise UnreadableError(describe(error)) from error
