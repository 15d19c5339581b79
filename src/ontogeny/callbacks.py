"""`Recorder` as a callback. Each framework is imported only when its callback is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ontogeny._models.lightning_recorder import LightningRecorder
    from ontogeny._models.trainer_recorder import TrainerRecorder

__all__ = ["LightningRecorder", "TrainerRecorder"]

_HOMES = {"LightningRecorder": "lightning_recorder", "TrainerRecorder": "trainer_recorder"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ontogeny.callbacks' has no attribute {name!r}")
    return getattr(import_module(f"ontogeny._models.{_HOMES[name]}"), name)
