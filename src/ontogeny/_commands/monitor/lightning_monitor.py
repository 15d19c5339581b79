"""The Monitor inside Lightning."""

from typing import Any

from ontogeny._commands.monitor.logged import LoggedMonitor
from ontogeny._commands.output import Folder
from ontogeny._commands.report import Report
from ontogeny._models.lightning_recorder import LightningSteps
from ontogeny._models.live import Part


class LightningMonitor(LightningSteps):
    """Profiles the model while it trains.

        monitor = LightningMonitor("out", module="net", train=(x, y), test=(x_test, y_test))
        lightning.Trainer(callbacks=[monitor]).fit(system, loader)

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
        self._monitor.start()
        super().on_train_start(trainer, system)

    def on_train_end(self, trainer: Any, system: Any) -> None:
        super().on_train_end(trainer, system)
        self._monitor.finish()

    def _offer(self, trainer: Any, model: Part, *, force: bool = False) -> None:
        def log(values: dict[str, float]) -> None:
            for logger in trainer.loggers:
                logger.log_metrics(values, step=trainer.global_step)

        self._monitor.offer(model, trainer.global_step, force, log)
