"""Checkpoints at log-spaced steps, written from inside a training loop."""

import json
import operator
import os
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from ontogeny._errors import InputError
from ontogeny._models.files import RECORD_FILE, RECORD_FORMAT
from ontogeny._models.pretrained import is_pretrained, quietly
from ontogeny._models.state_dicts import memory_of
from ontogeny._runtime.atomic import make_folder, new_folder


class Recorder:
    """Saves checkpoints at steps 0, 1, 2, 3, 4, 6, 8, 11, 16, 23, ... in `folder`.

    Orders of interaction arrive on a logarithmic clock, so even spacing misses the first ones.

        recorder = ontogeny.Recorder("runs/gpt")
        for step, batch in enumerate(loader):
            recorder.record(model, step)
            ...
        recorder.record(model, len(loader), force=True)

    Args:
        folder: The run's folder. A step that it already holds is never overwritten.
        per_doubling: How many checkpoints to save each time the step doubles.
        tokenizer: A transformers tokenizer or image processor to save with each checkpoint.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, per_doubling: int = 2, tokenizer: Any = None
    ) -> None:
        if not 1 <= per_doubling <= 100:
            raise InputError(f"per_doubling is {per_doubling}.", "Give a number from 1 to 100.")
        if tokenizer is not None and not hasattr(tokenizer, "save_pretrained"):
            remedy = "Wrap it in transformers.PreTrainedTokenizerFast."
            raise InputError("The tokenizer cannot be saved.", remedy)
        self.folder = Path(folder).expanduser()
        self._tokenizer = tokenizer
        self._schedule = sorted({0, *(round(2 ** (n / per_doubling)) for n in range(int(48 * per_doubling)))})
        self._last_step: int | None = None
        self._next_due = 0
        self._warned = False
        make_folder(self.folder)

    def record(self, model: nn.Module, step: int, *, force: bool = False) -> Path | None:
        """Save `model` if a checkpoint is due, and return its path.

        `step` counts finished optimiser updates. It may be given only now and then: a checkpoint is due
        whenever a scheduled step has been reached since the last call. In distributed training only
        rank 0 writes. The model and every random stream are left as they were.
        """
        step = _checked(step)
        repeated, self._last_step = step == self._last_step, step
        path = self.folder / f"step-{step:08d}"
        if not (force or step >= self._next_due) or not _is_first_rank():
            return None
        if path.exists():
            if not (repeated or self._warned):
                self._warned = True
                message = f"{path} exists and is kept. Unless this run is resumed, record it in a new folder."
                warnings.warn(message, stacklevel=2)
            written = None
        else:
            written = self._write(_unwrapped(model), step, path)
        self._next_due = next((due for due in self._schedule if due > step), 2 * step)
        return written

    def _write(self, model: nn.Module, step: int, path: Path) -> Path:
        # Compiling a part of a model puts `_orig_mod` in the middle of its keys.
        state = {key.replace("_orig_mod.", ""): value for key, value in model.state_dict().items()}
        with new_folder(path) as staging:
            if is_pretrained(model) or hasattr(model, "peft_config"):
                with quietly():
                    model.save_pretrained(staging, state_dict=state)  # type: ignore[operator]
            else:
                save_file(_without_ties(state), staging / "model.safetensors", metadata={"format": "pt"})
            if self._tokenizer is not None:
                self._tokenizer.save_pretrained(staging)
            (staging / RECORD_FILE).write_text(json.dumps({"format": RECORD_FORMAT, "step": step}) + "\n")
        return path


def _checked(step: int) -> int:
    try:
        if operator.index(step) >= 0:
            return operator.index(step)
    except TypeError:
        pass
    raise InputError(f"The step is {step!r}.", "Give the number of finished optimiser updates: 0, 1, 2, ...")


def _is_first_rank() -> bool:
    distributed = torch.distributed
    return not (distributed.is_available() and distributed.is_initialized()) or distributed.get_rank() == 0


def _unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else _unwrapped(inner)


def _without_ties(state: dict[str, Any]) -> dict[str, torch.Tensor]:
    """safetensors refuses shared memory, so a tied tensor is stored once, under its first name."""
    first_names: dict[tuple[int, torch.Size], str] = {}
    return {
        key: tensor.detach().to("cpu", copy=True).contiguous()
        for key, tensor in state.items()
        if isinstance(tensor, torch.Tensor) and first_names.setdefault(memory_of(tensor), key) == key
    }
