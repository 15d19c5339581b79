"""What the callbacks share: a monitor whose values go to a trainer's loggers."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ontogeny._commands.monitor.isolation import same_randomness
from ontogeny._commands.monitor.monitor import Monitor

_REFUSED_BY_MLFLOW = re.compile(r"[^\w./: -]")


class LoggedMonitor(Monitor):
    def start(self, processor: Any = None) -> None:
        """A tokenizer or image processor is read back from a folder, as a checkpoint's would be."""
        self._last_taken = None
        if processor is not None and self._session is None:
            with self._never_failing("copy the trainer's tokenizer"):
                self._homes = (home := Path(tempfile.mkdtemp()),)
                weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
                processor.save_pretrained(home)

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
