"""`Recorder` and `Monitor` as callbacks. Each framework is imported only when its callback is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ontogeny._commands.monitor.lightning_monitor import LightningMonitor
    from ontogeny._commands.monitor.trainer_monitor import TrainerMonitor
    from ontogeny._models.saving.lightning_recorder import LightningRecorder
    from ontogeny._models.saving.trainer_recorder import TrainerRecorder

__all__ = ["LightningMonitor", "LightningRecorder", "TrainerMonitor", "TrainerRecorder"]

_HOMES = {
    "LightningMonitor": "_commands.monitor.lightning_monitor",
    "LightningRecorder": "_models.saving.lightning_recorder",
    "TrainerMonitor": "_commands.monitor.trainer_monitor",
    "TrainerRecorder": "_models.saving.trainer_recorder",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ontogeny.callbacks' has no attribute {name!r}")
    return getattr(import_module(f"ontogeny.{_HOMES[name]}"), name)
