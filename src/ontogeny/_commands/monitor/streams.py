"""The random generators that a user's data set, transform or model keeps for itself."""

import gc
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

_LIBRARIES = {*sys.stdlib_module_names, "datasets", "numpy", "ontogeny", "scipy", "torch", "transformers"}
"""Their code leads to no generator of the user's. Their objects may, and are searched."""
_NO_HOLDERS = (str, bytes, int, float, np.ndarray, torch.Tensor, ModuleType, FrameType, CodeType)
_MOST_ITEMS = 1000
"""A longer list or dict holds rows of data, and only its start is searched."""


@contextmanager
def same_own_streams(roots: Iterable[object]) -> Iterator[None]:
    """Afterwards every generator that `roots` lead to is where it was, and so are a data set's attributes."""
    with ExitStack() as stack:
        for restore in filter(None, map(_restorer, _reachable(roots))):
            stack.callback(restore)
        yield


def _restorer(thing: Any) -> Callable[[], object] | None:
    kind = type(thing)  # A proxy may answer isinstance by running code.
    if issubclass(kind, np.random.BitGenerator):
        return partial(setattr, thing, "state", thing.state)
    if issubclass(kind, np.random.RandomState):
        return partial(thing.set_state, thing.get_state(legacy=False))
    if issubclass(kind, torch.Generator):
        return partial(thing.set_state, thing.get_state())
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return partial(thing.setstate, thing.getstate())
    if issubclass(kind, Dataset):  # It may count its reads, or make its generator at the first one.
        return partial(setattr, thing, "__dict__", dict(vars(thing)))
    return None


def _reachable(roots: Iterable[object]) -> Iterable[object]:
    found, waiting = dict[int, object](), list(roots)
    while waiting:
        if id(thing := waiting.pop()) not in found and not issubclass(type(thing), _NO_HOLDERS):
            found[id(thing)] = thing
            waiting += _held_by(thing)
    return found.values()


def _held_by(thing: Any) -> list[object]:
    kind = type(thing)
    if kind is FunctionType:
        own = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
        return own if _package(thing) in _LIBRARIES else own + _globals_of(thing)
    if issubclass(kind, type):
        return [] if _package(thing) in _LIBRARIES else [*vars(thing).values(), *thing.__bases__]
    if kind in (list, tuple, dict):
        return list(islice(thing.values() if kind is dict else thing, _MOST_ITEMS))
    return [] if _package(kind) == "ontogeny" else gc.get_referents(thing)


def _globals_of(function: FunctionType) -> list[object]:
    """The global variables that it names, also through a module, as in `utils.rng`."""
    names, scopes, found = _names_in(function.__code__), [function.__globals__], list[object]()
    for scope in scopes:
        found += (named := [scope[name] for name in names & scope.keys()])
        for each in named:
            is_own = type(each) is ModuleType and each.__name__.partition(".")[0] not in _LIBRARIES
            if is_own and not any(vars(each) is known for known in scopes):
                scopes.append(vars(each))
    return found


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if type(each) is CodeType))


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]
