"""What happens inside a model on one small batch, and what comes out of it on the rows that are scored."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

from ontogeny._data.examples import Examples
from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays, pack_text
from ontogeny._runtime.progress import ignore
from ontogeny._tasks.base import Pass, Splits, Task

ACTIVITY, TRAIN_OUTPUTS, TEST_OUTPUTS = "activity", "training_outputs", "held_out_outputs"
_ROWS, _TOKENS, _OUTPUT_ROWS = 256, 1024, 2000
_RELUS = {F.relu, F.relu_, F.relu6, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_}


@dataclass(frozen=True, eq=False)
class Outputs(Measurement):
    """The outputs for the first rows of a pass that is made anyway."""

    forward: Pass

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        return {"outputs": outputs[0]["outputs"][:_OUTPUT_ROWS].astype(np.float32)}


@dataclass(frozen=True, eq=False)
class Activity(Measurement):
    """Which layers run, which of their ReLU units fire, and what the first layer and each BatchNorm get."""

    task: Task
    examples: Examples

    @classmethod
    def of(cls, splits: Splits) -> "Activity":
        rows = splits.train or splits.test
        count = max(2, _TOKENS // rows.x.shape[1]) if splits.task.predicts_tokens else _ROWS
        return cls(splits.task, rows[:count])

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        watch = _Watch(predictor.model)
        with ExitStack() as hooks:
            for module in watch.names:
                has_matrix = any(each.ndim > 1 for each in module.parameters(recurse=False))
                if not isinstance(module, torch.jit.ScriptModule) and (has_matrix or has_statistics(module)):
                    hooks.enter_context(module.register_forward_pre_hook(watch.before))
            with watch:
                self.task.run(predictor, Pass(self.task, self.examples), {}, ignore)
        return watch.arrays()


def has_statistics(module: nn.Module) -> bool:
    """Whether it is a BatchNorm layer that normalises with stored statistics."""
    return isinstance(module, _BatchNorm) and module.running_mean is not None


class _Watch(TorchFunctionMode):
    """Sees every ReLU, also those that are called as functions, and credits it to the layer before it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.names = {module: name for name, module in model.named_modules()}
        self.called: dict[nn.Module, None] = {}
        self.latest: nn.Module | None = None
        self.peaks: dict[nn.Module, Tensor] = {}
        self.inputs: Arrays = {}
        self.mismatches: dict[nn.Module, float] = {}

    def before(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        given = inputs[0] if inputs and isinstance(inputs[0], Tensor) else None
        if isinstance(module, _BatchNorm):
            if given is not None and module not in self.mismatches:
                self.mismatches[module] = _mismatch(module, _by_unit(given, 1))
            return
        if not self.called and given is not None and isinstance(module, nn.Linear | _ConvNd | nn.RNNBase):
            columns = _by_unit(given, _axis(module))
            self.inputs = {
                "input_mean": columns.mean(0).cpu().numpy(),
                "input_deviation": columns.std(0, correction=0).cpu().numpy(),
            }
        self.called[module], self.latest = None, module

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, layer = func(*args, **(kwargs or {})), self.latest
        if func in _RELUS and isinstance(layer, nn.Linear | _ConvNd) and result.ndim > 1 and result.numel():
            units = layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels
            if result.shape[_axis(layer)] == units:
                peaks = _by_unit(result, _axis(layer)).amax(0)
                self.peaks[layer] = peaks.maximum(self.peaks.get(layer, peaks))
        return result

    def arrays(self) -> Arrays:
        """A ReLU after the last layer acts on the outputs, and has no hidden units."""
        hidden = {layer: each for layer, each in self.peaks.items() if layer is not self.latest}
        inner = [each.out_proj for each in self.called if isinstance(each, nn.MultiheadAttention)]
        return self.inputs | {
            "called": pack_text("\n".join(self.names[each] for each in (*inner, *self.called))),
            "relu_layers": pack_text("\n".join(self.names[each] for each in hidden)),
            "units": np.array([len(each) for each in hidden.values()], int),
            "dead": np.array([int((each <= 0).sum()) for each in hidden.values()], int),
            "dropout": np.array(
                max((each.p for each in self.names if isinstance(each, _DropoutNd)), default=0.0)
            ),
            "batchnorm_mismatch": np.array(list(self.mismatches.values()), float),
        }


def _axis(layer: nn.Module) -> int:
    return 1 if isinstance(layer, _ConvNd) else -1


def _by_unit(values: Tensor, axis: int) -> Tensor:
    return values.detach().movedim(axis, -1).reshape(-1, values.shape[axis]).float()


def _mismatch(layer: Any, values: Tensor) -> float:
    """How far the stored statistics are from the batch's, in deviations and in logarithms of their ratio."""
    stored, own = (layer.running_var + layer.eps).sqrt(), (values.var(0, correction=0) + layer.eps).sqrt()
    shift = (values.mean(0) - layer.running_mean) / own
    return float((shift.square() + (stored / own).log().square()).mean().sqrt())
