"""Fields of a checkpoint's files that make a library run code although `trust_remote_code` is off."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ontogeny._errors import InputError

_KERNEL_FIELDS = ("_attn_implementation_internal", "_experts_implementation_internal")


@contextmanager
def without_asking() -> Iterator[None]:
    """Where transformers does not pass the flag on to a part of a model, it would ask on the terminal."""
    from transformers import dynamic_module_utils as remote

    patience, remote.TIME_OUT_REMOTE_CODE = remote.TIME_OUT_REMOTE_CODE, 0
    try:
        yield
    finally:
        remote.TIME_OUT_REMOTE_CODE = patience


def refuse_remote_code(error: Exception, where: object) -> None:
    """Raise an InputError if `error` is transformers' own refusal to run a checkpoint's code."""
    if "trust_remote_code" in str(error):
        raise _refusal(where) from error


def refuse_self_trust(source: Path | str, where: object) -> None:
    """Refuse a config.json that sets `trust_remote_code` for a part that transformers has no code for.

    Some versions obey that field in place of the caller, and do so as soon as the configuration is read.
    """
    import transformers

    try:
        parts = list(_parts(transformers.PretrainedConfig.get_config_dict(str(source))[0]))
    except OSError:  # Without a readable configuration, there is no field to obey.
        return
    kinds = {str(part["model_type"]) for part in parts if "model_type" in part}
    is_foreign = any(kind not in transformers.CONFIG_MAPPING for kind in kinds)
    if is_foreign and any(part.get("trust_remote_code") for part in parts):
        raise _refusal(where)


def drop_kernels(config: Any) -> None:
    """Reset any attention or expert kernel that the configuration names: it would come from the hub."""
    for name, value in list(vars(config).items()):
        if name in _KERNEL_FIELDS and value not in ("eager", "sdpa"):
            setattr(config, name, None)
        elif hasattr(value, "sub_configs"):
            drop_kernels(value)


def without_imports(adapter_config: Mapping[str, Any]) -> dict[str, Any]:
    """PEFT imports the module that `megatron_core` names. A model of transformers has no use for it."""
    return {name: value for name, value in adapter_config.items() if not name.startswith("megatron_")}


def _parts(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield config
    for value in config.values():
        if isinstance(value, Mapping):
            yield from _parts(value)


def _refusal(where: object) -> InputError:
    remedy = "If you trust it, pass --trust-remote-code."
    return InputError("loading it would run code that came with it.", remedy, where)
