"""The Monitor inside Lightning."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ontogeny._commands.monitor.logged import Loaders, LoggedMonitor
from ontogeny._commands.output import Folder
from ontogeny._commands.report import Report
from ontogeny._models.saving.lightning_recorder import LightningSteps
from ontogeny._models.saving.live import Part


class LightningMonitor(LightningSteps):
    """Profiles the model while it trains, on the trainer's own loaders unless you give other data.

        monitor = LightningMonitor("out", module="net")
        lightning.Trainer(callbacks=[monitor]).fit(system, loader, validation_loader)

    The values go to each of the trainer's loggers, and the report is saved when training ends.

    Args:
        module: The attribute of the LightningModule that holds the network. By default all of it is called.
        out, per_doubling, **keywords: As for `Monitor`.
    """

    def __init__(self, out: Folder, *, module: str = "", per_doubling: int = 2, **keywords: Any) -> None:
        self._monitor = LoggedMonitor(out, per_doubling=per_doubling, **keywords)
        self._module = module

    def report(self) -> Report:
        """As `Monitor.report`."""
        return self._monitor.report()

    def on_train_start(self, trainer: Any, system: Any) -> None:
        self._monitor.start(partial(_loaders, trainer))
        super().on_train_start(trainer, system)

    def on_train_end(self, trainer: Any, system: Any) -> None:
        super().on_train_end(trainer, system)
        self._monitor.finish()

    def _offer(self, trainer: Any, model: Part, *, force: bool = False) -> None:
        def log(values: dict[str, float]) -> None:
            for logger in trainer.loggers:
                logger.log_metrics(values, step=trainer.global_step)

        self._monitor.offer(model, trainer.global_step, force, log)


def _loaders(trainer: Any) -> Loaders:
    given = trainer.val_dataloaders
    listed = given if isinstance(given, list | tuple) else [given] * (given is not None)
    named = given if isinstance(given, Mapping) else {f"val_{at}": each for at, each in enumerate(listed)}
    return trainer.train_dataloader, named
