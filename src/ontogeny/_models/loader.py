"""From a checkpoint to a model that is ready to be scored."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ontogeny._errors import InputError, describe
from ontogeny._models.adapters import base_folder, base_key, load_adapted
from ontogeny._models.architectures import Claimant
from ontogeny._models.files import read_checkpoint, weight_files
from ontogeny._models.pretrained import load_pretrained
from ontogeny._models.run import Checkpoint, UnreadableError
from ontogeny._models.state_dicts import load_weights
from ontogeny._models.user_code import running_user_code
from ontogeny._models.vision import timm_model
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import files_key, key_of


@dataclass(frozen=True)
class Loader:
    device: torch.device
    dtype: torch.dtype = torch.float32
    build: Callable[..., Any] | None = None
    """The user's function, or a module to copy, for checkpoints that are plain state dicts."""
    forward: Callable[..., Any] | None = None
    """The user's function that takes the model and a batch, in place of the model's own call."""
    task: str | None = None
    tasks: Sequence[type[Claimant]] = ()
    """Those that may claim a model of transformers."""
    allow_pickle: bool = False
    trust_remote_code: bool = False

    def load(self, checkpoint: Checkpoint) -> nn.Module:
        """A model of our own: a live one is copied, so that its owner finds it as it was."""
        source = checkpoint.resolve()
        with private_randomness(0):
            if isinstance(source, nn.Module):
                model = _copied(source)
            elif self.build is not None:
                content = read_checkpoint(source, allow_pickle=self.allow_pickle)
                model = _built(self.build, content, checkpoint.path).to(self.dtype)
                load_weights(model, content, checkpoint.path)
            else:
                model = self._load_pretrained(source, checkpoint.path)
        model.to(self.device, self.dtype).eval()
        return model

    def _load_pretrained(self, source: Path, where: str) -> nn.Module:
        folder = source.parent if source.is_file() and weight_files(source.parent) == [source] else source
        options: dict[str, Any] = {
            "tasks": self.tasks,
            "dtype": self.dtype,
            "allow_pickle": self.allow_pickle,
            "trust_remote_code": self.trust_remote_code,
        }
        if base_folder(folder) is not None:
            return load_adapted(folder, where, self.task, **options)
        if not (folder / "config.json").is_file():
            raise InputError(
                "it holds weights without a config.json, so the architecture is unknown.",
                "Pass --model FILE.py:FUNCTION, where the function returns the nn.Module.",
                where,
            )
        if (model := timm_model(folder)) is not None:
            load_weights(model, read_checkpoint(folder, allow_pickle=self.allow_pickle), where)
            return model
        return load_pretrained(folder, where, task=self.task, **options)


def content_key(checkpoint: Checkpoint) -> str:
    """A digest of the checkpoint as it is stored, found without loading it."""
    source = checkpoint.resolve()
    if isinstance(source, nn.Module):
        return weights_key(source)
    files = weight_files(source)
    if source.is_dir():
        files += sorted(
            [*source.glob("config.json"), *source.glob("*.py"), *source.glob("adapter_config.json")]
        )
    try:
        base = base_folder(source)
        return files_key(files) if base is None else key_of(files_key(files), base_key(base))
    except OSError as error:
        raise UnreadableError(describe(error)) from error


def weights_key(model: nn.Module) -> str:
    tensors = (tensor for tensor in model.state_dict().values() if isinstance(tensor, torch.Tensor))
    return key_of(
        [key_of(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()) for tensor in tensors]
    )


def _copied(model: nn.Module) -> nn.Module:
    with running_user_code(
        "Copying the model", "Save its state dict, and profile that with a model function."
    ):
        return copy.deepcopy(model)


def _built(build: Callable[..., Any], content: Any, where: str) -> nn.Module:
    if isinstance(build, nn.Module):
        return _copied(build)
    first = next(iter(inspect.signature(build).parameters.values()), None)
    wants_checkpoint = (
        first is not None
        and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        and (first.default is first.empty or first.default is None)
    )
    remedy = "It must return the nn.Module. If it has a parameter, that is the loaded checkpoint."
    with running_user_code("the --model function", remedy, where):
        model = build(content) if wants_checkpoint else build()
    if not isinstance(model, nn.Module):
        raise InputError(f"The --model function returned a {type(model).__name__}.", remedy)
    return model
