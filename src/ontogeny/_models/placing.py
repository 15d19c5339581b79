"""A model onto its device or, if it is too large for that, over several."""

from typing import Any

import torch
from torch import nn

from ontogeny._errors import needing_extra
from ontogeny._runtime.device import free_memory
from ontogeny._runtime.memory import release
from ontogeny._runtime.notes import assume

_FOR_WEIGHTS = 0.8
"""The share of a device's free memory. The rest is for a batch."""


def placed(model: nn.Module, device: torch.device) -> nn.Module:
    size = sum(
        each.nbytes for each in (*model.parameters(), *model.buffers()) if each.is_cpu and not each.is_sparse
    )

    def fits() -> bool:
        return size <= _FOR_WEIGHTS * next(iter(free_memory(device)), (device, torch.inf))[1]

    if not fits():
        release()  # The checkpoint before this one may not have left yet.
    if fits():
        return model.to(device)
    with needing_extra("accelerate", f"A model of {size / 1e9:.3g} GB, too large for {device},"):
        from accelerate import dispatch_model, infer_auto_device_map

    free, whole = dict(free_memory(device)), _kept_whole(model)
    room: dict[Any, Any] = {number: int(_FOR_WEIGHTS * each) for number, each in enumerate(free.values())}
    plan = infer_auto_device_map(model, room | {"cpu": 4 * size}, whole, offload_buffers=True)
    homes: dict[str, Any] = {
        name: "cpu" if home == "cpu" else str(list(free)[int(home)]) for name, home in plan.items()
    }
    used = sorted(set(homes.values()))
    assumed = f"The model is too large for one device, so its layers are spread over {', '.join(used)}."
    assume("--device", assumed, "A smaller --dtype, or a larger device, is faster.")
    # With the CPU as the main device, layers there also run there, and so keep weights that can be read.
    main: Any = "cpu" if "cpu" in used else used[0]
    return dispatch_model(model, homes, main_device=main, force_hooks=True)


def _kept_whole(model: nn.Module) -> list[str]:
    """The classes of blocks, whose residual sums need both terms on one device."""
    if named := getattr(model, "_no_split_modules", None):
        return list(named)
    lists = (each for each in model.modules() if isinstance(each, nn.ModuleList | nn.Sequential))
    return sorted({type(block).__name__ for each in lists for block in each} - {"Sequential", "ModuleList"})
