"""Checkpoints at log-spaced steps, written from inside a training loop."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from ontogeny._errors import InputError
from ontogeny._models.clock import Clock, checked_step
from ontogeny._models.files import RECORD_FILE, RECORD_FORMAT
from ontogeny._models.live import Part, Taken, taken
from ontogeny._models.pretrained import is_pretrained, quietly
from ontogeny._models.state_dicts import untied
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
        self._clock = Clock(per_doubling)
        if tokenizer is not None and not hasattr(tokenizer, "save_pretrained"):
            remedy = "Wrap it in transformers.PreTrainedTokenizerFast."
            raise InputError("The tokenizer cannot be saved.", remedy)
        self.folder = Path(folder).expanduser()
        self._tokenizer = tokenizer
        self._last_step: int | None = None
        self._last_taken: int | None = None
        self._warned = False
        make_folder(self.folder)

    def record(self, model: nn.Module | Part, step: int, *, force: bool = False) -> Path | None:
        """Save `model` if a checkpoint is due, and return its path.

        `step` counts finished optimiser updates. It may be given only now and then: a checkpoint is due
        whenever a scheduled step has been reached since the last call. In distributed training only
        rank 0 writes, and if the model is sharded every rank must call this with the same steps. The model
        and every random stream are left as they were.
        """
        step = checked_step(step)
        repeated, self._last_step = step == self._last_step, step
        if not (force or self._clock.is_due(step, self._last_taken)):
            return None
        # Before anything that one rank alone can see or fail at.
        self._last_taken, path = step, self.folder / f"step-{step:08d}"
        if (live := taken(model)) is None:
            return None
        if not path.exists():
            return self._write(live, step, path)
        if not (repeated or self._warned):
            self._warned = True
            message = f"{path} exists and is kept. Unless this run is resumed, record it in a new folder."
            warnings.warn(message, stacklevel=2)
        return None

    def _write(self, live: Taken, step: int, path: Path) -> Path:
        model, state = live.model, live.state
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


def _without_ties(state: dict[str, Any]) -> dict[str, torch.Tensor]:
    """safetensors refuses shared memory, so a tied tensor is stored once, under its first name."""
    return {key: each.detach().to("cpu", copy=True).contiguous() for key, each in untied(state).items()}
