"""The Recorder inside the Hugging Face Trainer."""

import os
from typing import Any

from transformers import TrainerCallback

from ontogeny._models.recorder import Recorder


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
    """Saves log-spaced checkpoints from step 0, with the Trainer's tokenizer or image processor.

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

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        tokenizer = given.get("processing_class") if self._tokenizer is None else self._tokenizer
        self._recorder = Recorder(self._recorder.folder, per_doubling=self._per_doubling, tokenizer=tokenizer)
        super().on_train_begin(args, state, control, **given)

    def _offer(self, args: Any, state: Any, control: Any, model: Any, *, force: bool = False) -> None:
        self._recorder.record(model, state.global_step, force=force)
