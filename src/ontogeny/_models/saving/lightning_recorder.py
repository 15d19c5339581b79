"""The Recorder inside Lightning."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ontogeny._errors import needing_extra
from ontogeny._models.saving.live import Part
from ontogeny._models.saving.recorder import Recorder
from ontogeny._models.saving.trainer_settings import save_training

with needing_extra("lightning", "A callback for Lightning"):
    # Lightning ships under two names, and each one's Trainer expects its own base class.
    _PACKAGES = [
        name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.partition(".")[0])
    ]
    _BASES: Any = [import_module(name).Callback for name in _PACKAGES or ["lightning.pytorch"]]


class LightningSteps(*_BASES):  # type: ignore[misc]
    """Offers the model at the start and after every batch, and insists on the last weights."""

    _module: str

    def _offer(self, trainer: Any, model: Part, *, force: bool = False) -> None:
        raise NotImplementedError

    def _part(self, trainer: Any, system: Any) -> Part:
        """A strategy's wrapper matters only where it holds the system's shards."""
        is_held = type(trainer.model).__name__ == "FullyShardedDataParallel"
        return Part(trainer.model if is_held else system, self._module)

    def on_train_start(self, trainer: Any, system: Any) -> None:
        self._offer(trainer, self._part(trainer, system))

    def on_train_batch_end(self, trainer: Any, system: Any, *batch: Any) -> None:
        self._offer(trainer, self._part(trainer, system))

    def on_train_end(self, trainer: Any, system: Any) -> None:
        self._offer(trainer, self._part(trainer, system), force=True)


class LightningRecorder(LightningSteps):
    """Saves log-spaced checkpoints from step 0, with the losses that the module logs.

        lightning.Trainer(callbacks=[LightningRecorder("runs/net", module="net")]).fit(system, loader)

    Args:
        module: The attribute of the LightningModule that holds the network. By default all of it is saved.
        folder, per_doubling, tokenizer: As for `Recorder`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        module: str = "",
        per_doubling: int = 2,
        tokenizer: Any = None,
    ) -> None:
        self._recorder = Recorder(folder, per_doubling=per_doubling, tokenizer=tokenizer)
        self._module = module
        self._latest: Path | None = None
        self._log: list[dict[str, float]] = []

    def on_train_start(self, trainer: Any, system: Any) -> None:
        self._latest, self._log = None, []
        super().on_train_start(trainer, system)

    def on_validation_end(self, trainer: Any, system: Any) -> None:
        if not trainer.sanity_checking:
            self._note(trainer, "val")
            self._save_log()

    def on_train_end(self, trainer: Any, system: Any) -> None:
        super().on_train_end(trainer, system)
        self._save_log()

    def _offer(self, trainer: Any, model: Part, *, force: bool = False) -> None:
        if trainer.global_step % max(trainer.log_every_n_steps, 1) == 0:
            self._note(trainer, "train")
        if saved := self._recorder.record(model, trainer.global_step, force=force):
            self._latest = saved
            self._save_log()

    def _note(self, trainer: Any, stage: str) -> None:
        """The losses that the module has logged. Those of validation linger, so they are taken only then."""
        losses = {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if "loss" in name and ("val" in name) == (stage == "val") and value.numel() == 1
        }
        self._log += [losses | {"step": trainer.global_step}] * bool(losses)

    def _save_log(self) -> None:
        if self._log and self._latest is not None and self._latest.is_dir():
            save_training(self._latest, "lightning", None, self._log)
