"""The Monitor inside the Hugging Face Trainer."""

import copy
import inspect
from functools import partial
from typing import Any

from transformers.trainer_callback import CallbackHandler

from ontogeny._commands.monitor.logged import LoggedMonitor
from ontogeny._commands.output import Folder
from ontogeny._commands.report import Report
from ontogeny._models.trainer_recorder import TrainerSteps


class TrainerMonitor(TrainerSteps):
    """Profiles the model while it trains, with the Trainer's tokenizer or image processor.

        monitor = TrainerMonitor("out", train="train.txt", test="valid.txt")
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
        self._monitor.start(given.get("processing_class"))
        super().on_train_begin(args, state, control, **given)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        super().on_train_end(args, state, control, **given)
        self._monitor.finish()

    def _offer(self, args: Any, state: Any, control: Any, model: Any, *, force: bool = False) -> None:
        self._monitor.offer(model, state.global_step, force, partial(_log, args, state, control))


def _log(args: Any, state: Any, control: Any, values: dict[str, float]) -> None:
    """As `Trainer.log`, which no callback is given. The loggers are those of the handler that called us."""
    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("self"), CallbackHandler):
        frame = frame.f_back
    logs = values | {"epoch": state.epoch or 0.0}
    state.log_history.append(logs | {"step": state.global_step})
    if frame is not None:
        # Logging clears `should_log`, which would cost the Trainer its own entry for this step.
        frame.f_locals["self"].on_log(args, state, copy.copy(control), logs)
