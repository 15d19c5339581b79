"""A model in training, out of its wrappers and off its shards."""

from typing import Any, NamedTuple

import torch
from torch import nn

from ontogeny._errors import InputError

_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
"""What compiling, FSDP and activation checkpointing call the module that they hold."""


class Part(NamedTuple):
    """A named submodule. Only the whole can gather its shards."""

    whole: nn.Module
    name: str


class Taken(NamedTuple):
    model: nn.Module
    state: dict[str, Any]
    """Whole tensors, under the keys of the model without wrappers."""
    is_sharded: bool


def taken(model: nn.Module | Part) -> Taken | None:
    """None on every rank but the first. If the model is sharded, all ranks must ask."""
    whole, name = model if isinstance(model, Part) else (model, "")
    if any(hasattr(each, "ds_id") and each.requires_grad and not each.numel() for each in whole.parameters()):
        raise InputError(
            "DeepSpeed ZeRO-3 has partitioned this model, so its weights are empty in this process.",
            "Save DeepSpeed's own checkpoints, convert them with zero_to_fp32.py, and profile those.",
        )
    state = _gathered(whole) if _is_parallel() else None
    if not is_first_rank():
        return None
    part = unwrapped(unwrapped(whole).get_submodule(name))
    if state is None:
        return Taken(part, {_clean(key): value for key, value in part.state_dict().items()}, False)
    prefix = f"{name}." if name else ""
    own = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    return Taken(part, own, True)


def is_first_rank() -> bool:
    return not _is_parallel() or torch.distributed.get_rank() == 0


def _is_parallel() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    inner = next((child for name, child in model.named_children() if name in _WRAPPED), None)
    return model if inner is None else unwrapped(inner)


def _clean(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPED)


def _gathered(model: nn.Module) -> dict[str, Any] | None:
    """None for a model that is not sharded. Then no rank waits for another."""
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
    from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel
    from torch.distributed.tensor import DTensor

    parts = (*model.modules(), *model.parameters())
    if not any(isinstance(each, FSDPModule | FullyShardedDataParallel | DTensor) for each in parts):
        return None
    # Asked to move weights that are on the CPU already, FSDP 1 frees them.
    is_elsewhere = any(each.device.type != "cpu" for each in model.parameters())
    options = StateDictOptions(full_state_dict=True, cpu_offload=is_elsewhere)
    return get_model_state_dict(model, options=options)
