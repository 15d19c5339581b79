"""Putting saved tensors into a model, all of them or not at all."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from ontogeny._errors import InputError

_HOLDERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "module")
_WRAPPERS = {"module", "model", "_orig_mod"}
_REMEDY = "Make the --model function build the architecture that this checkpoint was saved from."


def load_weights(model: nn.Module, content: Any, where: str) -> None:
    """No tensor stays at its random start, and no saved tensor is dropped."""
    own = model.state_dict()
    saved = _matched(_state_in(content, where), own)
    loaded: dict[tuple[int, torch.Size], str] = {}
    for key, tensor in saved.items():
        if key not in own:
            if key in dict(model.named_buffers()):
                continue
            raise misfit(f"it holds {key!r}, which the model does not have", _REMEDY, where)
        if isinstance(tensor, torch.Tensor):
            if tensor.shape != own[key].shape:
                raise misfit(wrong_shape(key, tensor.shape, own[key].shape), _REMEDY, where)
            twin = loaded.setdefault(memory_of(own[key]), key)
            if twin != key and not torch.allclose(tensor, saved[twin], rtol=0, atol=0, equal_nan=True):
                raise misfit(f"{key!r} and {twin!r} differ, but the model ties them", _REMEDY, where)
    for key, tensor in own.items():
        if key not in saved and isinstance(tensor, torch.Tensor) and memory_of(tensor) not in loaded:
            raise misfit(f"{key!r} is missing from it", _REMEDY, where)
    model.load_state_dict(saved, strict=False)


def memory_of(tensor: torch.Tensor) -> tuple[int, torch.Size]:
    """Equal for tied tensors."""
    return tensor.data_ptr() or id(tensor), tensor.shape


def misfit(detail: str, remedy: str, where: str) -> InputError:
    return InputError(f"the weights do not fit the model: {detail}.", remedy, where)


def wrong_shape(key: str, saved: torch.Size, expected: torch.Size) -> str:
    if not saved.numel():
        return f"{key!r} is empty, as after a ZeRO-3 save. Consolidate it with DeepSpeed's zero_to_fp32.py"
    return f"{key!r} has shape {tuple(saved)}, where the model has {tuple(expected)}"


def _state_in(content: Any, where: str) -> Mapping[str, Any]:
    if isinstance(content, nn.Module):
        return content.state_dict()
    if isinstance(content, Mapping):
        for holder in _HOLDERS:
            if isinstance(content.get(holder), Mapping | nn.Module):
                return _state_in(content[holder], where)
        if any(isinstance(value, torch.Tensor) for value in content.values()):
            return content
    remedy = "Save model.state_dict(), alone or under the key 'state_dict' or 'model'."
    raise InputError("it holds no state dict.", remedy, where)


def _matched(saved: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the keys that wrappers changed. The model's own keys decide, so a real `module` survives."""
    tensors = {
        str(key): value for key, value in saved.items() if key in own or isinstance(value, torch.Tensor)
    }
    for prefix in ("", "module.", "model.", "_orig_mod."):
        stripped = {key.removeprefix(prefix): value for key, value in tensors.items()}
        if len(stripped) == len(tensors) and stripped.keys() <= own.keys():
            return stripped
    by_bare_key = {_bare(key): key for key in own}
    renamed = {by_bare_key.get(_bare(key), key): value for key, value in tensors.items()}
    return renamed if len(by_bare_key) == len(own) and len(renamed) == len(tensors) else tensors


def _bare(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)
