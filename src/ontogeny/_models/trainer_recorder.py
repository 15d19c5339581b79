"""The Recorder inside the Hugging Face Trainer."""

import os
from typing import Any

from transformers import TrainerCallback

from ontogeny._models.recorder import Recorder


class TrainerRecorder(TrainerCallback):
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
        self._recorder.record(given["model"], state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._recorder.record(given["model"], state.global_step, force=control.should_training_stop)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Early stopping comes by here, before the best weights can replace the last."""
        if control.should_training_stop:
            self._recorder.record(given["model"], state.global_step, force=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not args.load_best_model_at_end:
            self._recorder.record(given["model"], state.global_step, force=True)
