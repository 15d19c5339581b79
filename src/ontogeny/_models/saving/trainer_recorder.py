"""The Recorder inside the Hugging Face Trainer."""

import os
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ontogeny._models.saving.recorder import Recorder
from ontogeny._models.saving.trainer_settings import arguments_of, caller, save_training


class TrainerSteps(TrainerCallback):
    """Offers the model at the start and after every step, and insists on the last weights."""

    def _offer(self, args: Any, state: Any, control: Any, model: Any, *, force: bool = False) -> None:
        raise NotImplementedError

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._offer(args, state, control, given["model"])

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._offer(args, state, control, given["model"], force=control.should_training_stop)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Early stopping comes by here, before the best weights can replace the last."""
        if control.should_training_stop:
            self._offer(args, state, control, given["model"], force=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not args.load_best_model_at_end:
            self._offer(args, state, control, given["model"], force=True)


class TrainerRecorder(TrainerSteps):
    """Saves log-spaced checkpoints from step 0, with the Trainer's tokenizer, settings and log.

        Trainer(model, arguments, callbacks=[TrainerRecorder("runs/gpt")]).train()

    It writes a folder of its own, because the Trainer saves nothing at step 0 and `save_total_limit` deletes
    the early checkpoints.

    Args:
        folder, per_doubling, tokenizer: As for `Recorder`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, per_doubling: int = 2, tokenizer: Any = None
    ) -> None:
        self._recorder = Recorder(folder, per_doubling=per_doubling, tokenizer=tokenizer)
        self._per_doubling, self._tokenizer = per_doubling, tokenizer
        self._latest: Path | None = None
        self._offered: tuple[int, bool] | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        tokenizer = given.get("processing_class") if self._tokenizer is None else self._tokenizer
        self._recorder = Recorder(self._recorder.folder, per_doubling=self._per_doubling, tokenizer=tokenizer)
        self._arguments, self._offered = arguments_of(caller("Trainer"), args), None
        super().on_train_begin(args, state, control, **given)

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._save_log(state)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        super().on_train_end(args, state, control, **given)
        self._save_log(state)

    def _offer(self, args: Any, state: Any, control: Any, model: Any, *, force: bool = False) -> None:
        """The Trainer insists on its last step several times. It is saved once."""
        if self._offered in ((state.global_step, True), (state.global_step, force)):
            return
        saved = self._recorder.record(model, state.global_step, force=force)
        self._offered, self._latest = (state.global_step, force), saved or self._latest
        if saved:
            self._save_log(state)

    def _save_log(self, state: Any) -> None:
        """Into the latest checkpoint, since a step is logged only after its weights were offered."""
        if self._latest is not None and self._latest.is_dir():
            save_training(self._latest, "transformers", self._arguments, state.log_history)
