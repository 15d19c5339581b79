"""Reading checkpoint files without running their code."""

import argparse
import json
import pathlib
import pickle
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file

from ontogeny._errors import InputError, describe
from ontogeny._models.distributed import INDEX_FILE, distributed_files, read_distributed
from ontogeny._models.names import is_weight_file
from ontogeny._models.run import UnreadableError

RECORD_FILE = "ontogeny.json"
RECORD_FORMAT = 1

_MAPPED_FROM = 1 << 30
"""Only files this large are mapped: if a trainer rewrites a mapped file, reading it ends the process."""
_CONFIGS = ("adapter_config.json", "config.json")
_USUAL_FILES = ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
# Classes that training scripts leave in checkpoints and that run no code when they are rebuilt.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    pathlib.PosixPath,
    np.dtype,
    np.ndarray,
    np.float64(0).__reduce__()[0],
    np.zeros(0).__reduce__()[0],
    # The same two, where NumPy 1 kept them.
    (np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar"),
    (np.zeros(0).__reduce__()[0], "numpy.core.multiarray._reconstruct"),
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"},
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
    with suppress(FileNotFoundError):  # Its trainer has just deleted it.
        files = [file for file in path.iterdir() if is_weight_file(file)]
        return distributed_files(path) or (files if len(files) == 1 else [])
    return []


def stored_files(path: Path) -> list[Path]:
    """The weights, and the files that say which model they belong to."""
    folder = home_of(path)
    patterns = (*_CONFIGS, "*.py") if folder.is_dir() else ()
    with suppress(FileNotFoundError):
        return weight_files(path) + [file for pattern in patterns for file in sorted(folder.glob(pattern))]
    return []


def home_of(path: Path) -> Path:
    """The folder, if `path` is its one file of weights and has a configuration beside it."""
    configured = any(path.with_name(name).is_file() for name in _CONFIGS) if path.is_file() else False
    return path.parent if configured and weight_files(path.parent) == [path] else path


def read_checkpoint(path: Path, *, allow_pickle: bool) -> Any:
    """What was saved: a state dict, or a dictionary that holds one."""
    files = weight_files(path)
    if not files:
        raise UnreadableError("it holds no weights")
    if len(files) == 1 or files[0].name == INDEX_FILE:
        return _read_file(files[0], allow_pickle)
    return {key: tensor for file in files for key, tensor in _read_file(file, allow_pickle).items()}


def read_settings(files: list[Path], *, allow_pickle: bool) -> Any:
    """What was saved beside the weights, which stay on the disk where the format allows it."""
    if len(files) == 1 and _is_safetensors(files[0]):
        return _header(files[0])
    is_whole = len(files) == 1 or any(file.name == INDEX_FILE for file in files)
    return _read_file(files[0], allow_pickle, lazily=True) if is_whole else {}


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


def _read_file(path: Path, allow_pickle: bool, *, lazily: bool = False) -> Any:
    try:
        mapped = lazily or path.stat().st_size >= _MAPPED_FROM
        if _is_safetensors(path):
            return load_file(path) if mapped else load(path.read_bytes())
        with torch.serialization.safe_globals(_HARMLESS):
            if path.name == INDEX_FILE:
                return read_distributed(path, allow_pickle=allow_pickle, scalars_only=lazily)
            mapped = mapped and zipfile.is_zipfile(path)
            return torch.load(path, map_location="cpu", weights_only=not allow_pickle, mmap=mapped)
    except Exception as error:  # A damaged file can fail in any way.
        refused = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and refused:
            cause = f"it holds a pickled {refused[1]}, and loading that could run code."
            raise InputError(cause, "If you trust the file, pass --allow-pickle.", path) from error
        raise UnreadableError(describe(error)) from error
