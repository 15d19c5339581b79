"""Weighted averages of checkpoints. One model is loaded at a time, beside the running sum."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ontogeny._models.calling.forward import Predictor
from ontogeny._models.inputs.batches import Batch
from ontogeny._models.loading.loader import Loader
from ontogeny._models.loading.state_dicts import untied
from ontogeny._models.run import Checkpoint, UnreadableError

Blend = Sequence[tuple[Checkpoint, float]]
"""Checkpoints in order of step, with shares that add up to 1."""

_DOWN, _UP = ("lora_A.weight", "lora_embedding_A"), ("lora_B.weight", "lora_embedding_B")


class RunningMean:
    """Of tensors by name, in at least single precision. What never changes stays as it is, to the bit."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.changed: set[str] = set()
        self.total = 0.0

    def add(self, tensors: Mapping[str, Any], share: float) -> None:
        """Counters and masks are no weights, and are left out."""
        own = {
            name: each
            for name, each in tensors.items()
            if isinstance(each, Tensor) and (each.is_floating_point() or each.is_complex())
        }
        if self.total and _shapes(own) != _shapes(self.tensors):
            raise UnreadableError("its checkpoints differ in their tensors")
        self.total += share
        for name, each in own.items():
            first = name not in self.tensors
            tensor = each.detach().to("cpu", torch.promote_types(each.dtype, torch.float32), copy=first)
            if first:
                self.tensors[name] = tensor
            elif not torch.equal(mean := self.tensors[name], tensor):
                self.changed.add(name)
                mean.copy_(torch.where(mean == tensor, mean, mean.lerp(tensor.to(mean), share / self.total)))


def averaged_model(blend: Blend, loader: Loader, batches: Callable[[], Iterable[Batch]]) -> nn.Module:
    """What is no weight comes from the newest checkpoint. `batches` gives training rows, if there are any."""
    mean = RunningMean()
    for checkpoint, share in blend[:-1]:
        mean.add(untied(loader.load(checkpoint).state_dict()), share)
    predictor = Predictor.of(blend[-1][0], loader)
    if mean.total:
        mean.add(untied(predictor.model.state_dict()), blend[-1][1])
        predictor.model.load_state_dict({name: mean.tensors[name] for name in mean.changed}, strict=False)
        # A layer whose statistics never moved was frozen, and they are part of what it computes.
        moving = [
            module
            for name, module in predictor.model.named_modules()
            if isinstance(module, _BatchNorm) and f"{name}.running_mean".lstrip(".") in mean.changed
        ]
        del mean
        if moving:
            _measure_again(moving, predictor, batches())
    return predictor.model


def averaged_lora(
    adapters: Iterable[tuple[Mapping[str, Tensor] | None, float]], config: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The adapter whose update is the average of theirs, with its configuration. None stands for the base.

    The mean of products is no product of means. So the factors stand side by side, and the ranks add up.
    """
    factors: dict[str, list[Tensor]] = {}
    mean, count, newest = RunningMean(), 0, dict[str, Tensor]()
    for saved, share in adapters:
        if saved is None:
            continue
        count, newest = count + 1, dict(saved)
        for name in [name for name in saved if name.endswith(_DOWN + _UP)]:
            factors.setdefault(name, []).append(newest.pop(name) * (share if name.endswith(_UP) else 1))
        mean.add(newest, share)
    tensors = {name: mean.tensors.get(name, each).to(each.dtype) for name, each in newest.items()}
    tensors |= {name: torch.cat(parts, dim=int(name.endswith(_UP))) for name, parts in factors.items()}
    # The update is scaled by alpha over the rank, or over its root.
    grown = count**0.5 if config.get("use_rslora") else count
    return tensors, dict(config) | {
        "r": config["r"] * count,
        "lora_alpha": config["lora_alpha"] * grown,
        "rank_pattern": {name: each * count for name, each in (config.get("rank_pattern") or {}).items()},
        "alpha_pattern": {name: each * grown for name, each in (config.get("alpha_pattern") or {}).items()},
    }


def _measure_again(layers: Sequence[_BatchNorm], predictor: Predictor, batches: Iterable[Batch]) -> None:
    """BatchNorm's statistics, as in SWA (Izmailov et al. 2018). Dropout stays off, as it is in use."""
    before, seen = [(layer.momentum, layer.num_batches_tracked) for layer in layers], 0
    for batch in batches:
        if (rows := len(batch["input_ids"] if isinstance(batch, dict) else batch)) < 2:
            continue
        seen += rows
        for layer in layers:
            layer.training, layer.momentum, layer.num_batches_tracked = True, rows / seen, None
        predictor.call(batch)
    for layer, (momentum, count) in zip(layers, before, strict=True):
        layer.training, layer.momentum, layer.num_batches_tracked = False, momentum, count


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in tensors.items()}
