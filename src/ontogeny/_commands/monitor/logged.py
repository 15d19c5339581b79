"""What the callbacks share: a monitor whose values go to a trainer's loggers."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ontogeny._commands.monitor.isolation import same_randomness
from ontogeny._commands.monitor.monitor import Monitor

_REFUSED_BY_MLFLOW = re.compile(r"[^\w./: -]")

Loaders = tuple[Any, Mapping[str, Any]]
"""The loader for training, and those for evaluation by name."""


class LoggedMonitor(Monitor):
    _gets_data_later = True

    def start(self, data: Callable[[], Loaders], save: Callable[[Path], None] | None = None) -> None:
        """Begin a training run.

        Args:
            data: Returns the trainer's own loaders, which stand in if no data was given.
            save: Writes the trainer's tokenizer and settings, which are then read as a checkpoint's would be.
        """
        self._last_taken = None
        if self._session is not None:
            return
        if not self._has_data:
            with self._never_failing("read the trainer's data"), same_randomness(self._device):
                self._keywords = _as_keywords(*data()) | self._keywords
        if save is not None:
            with self._never_failing("copy the trainer's tokenizer"):
                self._homes = (home := Path(tempfile.mkdtemp()),)
                weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
                save(home)

    def offer(self, model: Any, step: int, force: bool, log: Callable[[dict[str, float]], None]) -> None:
        """A trainer insists on its last step several times. It is measured and logged once."""
        if step != self._last_taken and (values := self.observe(model, step, force)):
            named = {f"ontogeny/{_REFUSED_BY_MLFLOW.sub('_', name)}": each for name, each in values.items()}
            with self._never_failing("log its values"), same_randomness(self._device):
                log(named)
            self._tell()

    def finish(self) -> None:
        if self._session is not None:
            with self._never_failing("save its report"):
                self.report()
            self._tell()


def _as_keywords(train: Any, held_out: Mapping[str, Any]) -> dict[str, Any]:
    """The first evaluation set decides, and the others are watched."""
    named = list(held_out.items())
    return {"train": train, "evals": dict(named[1:])} | ({"test": named[0][1]} if named else {})
