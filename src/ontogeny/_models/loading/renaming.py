"""Giving saved tensors the model's names, whatever they were wrapped in when they were saved."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

_WRAPPERS = {"module", "model", "_orig_mod"}
_INSERTED = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_AVERAGE = re.compile(r"(?<![a-z])(ema|swa|avg)(?![a-z])|averag|shadow|emamodel|modelema", re.IGNORECASE)
_LOSS = re.compile(r"[^.]*(loss|criterion|metric)[^.]*\.", re.IGNORECASE)


class Renamed(NamedTuple):
    tensors: dict[str, Any]
    prefix: str | None = None
    """What was taken off the saved names, unless only the usual wrappers were."""
    averages: tuple[str, ...] = ()
    """The saved tensors of an averaged copy, which are set aside."""


def is_average(name: str) -> bool:
    return _AVERAGE.search(name) is not None


def plain_name(name: str) -> str:
    """Without what torch.compile, FSDP and activation checkpointing insert, at any depth."""
    return _INSERTED.sub("", name)


def unwrapped(state: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors under their plain names, and without the prefix that DistributedDataParallel gives all."""
    plain = {plain_name(str(key)): value for key, value in state.items()}
    prefix = "module." if all(key.startswith("module.") for key in plain) else ""
    return {key.removeprefix(prefix): value for key, value in plain.items()}


def renamed(saved: Mapping[str, Any], own: Mapping[str, Any]) -> Renamed:
    """The model's own keys decide, so a real `module` survives. A key that finds no place stays as it is."""
    own_names = {plain_name(key): key for key in own}
    tensors = {
        key if key in own else own_names.get(name := plain_name(str(key)), name): value
        for key, value in saved.items()
        if key in own or isinstance(value, torch.Tensor)
    }
    for prefix in ("", "module.", "model."):
        stripped = {key.removeprefix(prefix): value for key, value in tensors.items()}
        if len(stripped) == len(tensors) and stripped.keys() <= own.keys():
            return Renamed(stripped)
    (prefix, own_prefix), names = _best_match(tensors, own)
    rest = [key for key in tensors if key not in names]
    inside = [
        key for key in rest if key.startswith(prefix) and (prefix and not is_average(key[len(prefix) :]))
    ]
    aside = {key for key in rest if key not in inside and (is_average(key) or _LOSS.match(key))}
    kept = {names[key]: value for key, value in tensors.items() if key in names}
    for key in (key for key in rest if key not in aside):
        # Under the model's name, a buffer that it does not save can be told from a layer that it lacks.
        name = own_prefix + key.removeprefix(prefix) if key in inside else key
        kept[f"{key} (a second time)" if name in kept else name] = tensors[key]
    averages = tuple(key for key in rest if key in aside and is_average(key) and tensors[key].ndim)
    return Renamed(kept, prefix if _bare(prefix) or _bare(own_prefix) else None, averages)


def _best_match(saved: Mapping[str, Any], own: Mapping[str, Any]) -> tuple[tuple[str, str], dict[str, str]]:
    """The prefixes of the saved keys and the model's under which most tensors fit, and the keys so paired."""
    matches: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for own_prefix in _shared_prefixes(own):
        exact = {key.removeprefix(own_prefix): key for key in own}
        by_bare_key = {_bare(rest): key for rest, key in exact.items()}
        by_bare_key = by_bare_key if len(by_bare_key) == len(own) else {}
        for key in saved:
            for prefix in _prefixes(key):
                rest = key.removeprefix(prefix)
                if name := exact.get(rest) or by_bare_key.get(_bare(rest)):
                    matches[prefix, own_prefix].setdefault(name, key)

    def merit(prefixes: tuple[str, str]) -> tuple[int, int, bool, int]:
        pairs = matches[prefixes].items()
        fitting = sum(
            getattr(saved[key], "shape", 0) == getattr(own[name], "shape", 0) for name, key in pairs
        )
        return fitting, len(pairs), not is_average(prefixes[0]), -len("".join(prefixes))

    best = max(matches, key=merit, default=("", ""))
    return best, {key: name for name, key in matches[best].items()}


def _shared_prefixes(keys: Mapping[str, Any]) -> list[str]:
    candidates = _prefixes(next(iter(keys), ""))
    return [prefix for prefix in candidates if all(key.startswith(prefix) for key in keys)]


def _prefixes(key: str) -> list[str]:
    return ["", *(key[: dot.end()] for dot in re.finditer(r"\.", key))]


def _bare(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)
