"""The Monitor inside the Hugging Face Trainer."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from ontogeny._commands.monitor.logged import Loaders, LoggedMonitor
from ontogeny._commands.output import Folder
from ontogeny._commands.report import Report
from ontogeny._models.saving.trainer_recorder import TrainerSteps
from ontogeny._models.saving.trainer_settings import arguments_of, caller, save_training


class TrainerMonitor(TrainerSteps):
    """Profiles the model while it trains, on the Trainer's own prepared data unless you give other data.

        monitor = TrainerMonitor("out")
        Trainer(model, arguments, callbacks=[monitor]).train()

    The values go to the Trainer's log history and its loggers, and the report is saved when training ends.

    Args:
        out, per_doubling, **keywords: As for `Monitor`.
    """

    def __init__(self, out: Folder, *, per_doubling: int = 2, **keywords: Any) -> None:
        self._monitor = LoggedMonitor(out, per_doubling=per_doubling, **keywords)

    def report(self) -> Report:
        """As `Monitor.report`."""
        return self._monitor.report()

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        trainer, processor = caller("Trainer"), given.get("processing_class")

        def save(folder: Path) -> None:
            save_training(folder, "transformers", arguments_of(trainer, args), ())
            if processor is not None:
                processor.save_pretrained(folder)

        self._monitor.start(partial(_loaders, trainer, given.get("train_dataloader")), save)
        super().on_train_begin(args, state, control, **given)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        super().on_train_end(args, state, control, **given)
        self._monitor.finish()

    def _offer(self, args: Any, state: Any, control: Any, model: Any, *, force: bool = False) -> None:
        self._monitor.offer(model, state.global_step, force, partial(_log, args, state, control))


def _loaders(trainer: Any, train: Any) -> Loaders:
    """The prepared rows, with a copy of the collator, since its masks may come from its own generator."""

    def copied(loader: Any) -> DataLoader[Any]:
        return DataLoader(loader.dataset, collate_fn=copy.deepcopy(loader.collate_fn))

    sets = trainer.eval_dataset
    names = (
        {} if sets is None else {name: name for name in sets} if isinstance(sets, dict) else {"eval": None}
    )
    return copied(train), {name: copied(trainer.get_eval_dataloader(key)) for name, key in names.items()}


def _log(args: Any, state: Any, control: Any, values: dict[str, float]) -> None:
    """As `Trainer.log`, which no callback is given. The loggers are those of the handler that called us."""
    logs = values | {"epoch": state.epoch or 0.0}
    state.log_history.append(logs | {"step": state.global_step})
    if (handler := caller("CallbackHandler")) is not None:
        # Logging clears `should_log`, which would cost the Trainer its own entry for this step.
        handler.on_log(args, state, copy.copy(control), logs)
