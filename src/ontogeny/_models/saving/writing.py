"""Weights in the form that the run's own library loads."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_model
from torch import nn

from ontogeny._models.calling.forward import Predictor
from ontogeny._models.inputs.batches import Batch
from ontogeny._models.loading.adapters import write_adapter
from ontogeny._models.loading.files import (
    ADAPTER_CONFIG,
    home_of,
    is_adapter,
    json_in,
    read_checkpoint,
    weight_files,
)
from ontogeny._models.loading.loader import Loader
from ontogeny._models.loading.precision import usual_dtype
from ontogeny._models.loading.pretrained import is_pretrained, quietly
from ontogeny._models.loading.renaming import unwrapped
from ontogeny._models.loading.state_dicts import state_in, tensors_in
from ontogeny._models.loading.tokenizers import find_tokenizer
from ontogeny._models.run import BaseModel, Checkpoint, Run, UnreadableError
from ontogeny._models.saving.averaging import Blend, averaged_lora, averaged_model

STATE_DICT = "model.pt"
_CONFIGS = ("config.json", "generation_config.json")
_FOR_INPUTS = ("preprocessor_config.json", "processor_config.json")
_LEAVE_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")
"""The starts of a LoRA that take nothing out of its base, so that another rank fits the same base."""


@dataclass(frozen=True)
class Writer:
    loader: Loader
    batches: Callable[[], Iterable[Batch]]
    """Of training rows, for BatchNorm's statistics."""

    def can_average(self, checkpoint: Checkpoint) -> bool:
        """Of adapters, only LoRA's updates can be added up exactly."""
        if (folder := self._folder(checkpoint)) is None or not is_adapter(folder):
            return True
        config = json_in(folder / ADAPTER_CONFIG)
        return (
            config.get("peft_type") == "LORA"
            and config.get("init_lora_weights", True) in _LEAVE_THE_BASE
            and not config.get("target_parameters")
        )

    def write(self, blend: Blend, to: Path) -> None:
        """Into an empty folder. One checkpoint that has a configuration is copied as it is."""
        newest = blend[-1][0]
        if (folder := self._folder(newest)) is None:
            model = self._model(blend)
            if self._is_from_transformers(newest):
                _save_pretrained(model, to)
            else:
                torch.save(model.state_dict(), to / STATE_DICT)
        elif newest.base_of is not None:  # It may have been given the adapter's tokens.
            _save_pretrained(self._model(blend), to)
        elif newest.applied_to is not None:
            self._write_adapter(blend, folder, newest.applied_to, to)
        elif len(blend) == 1 and self._has_plain_names(folder):
            _copy([*weight_files(folder), *_definition(folder), *folder.glob("*.index.json")], to)
        else:
            if is_pretrained(model := self._model(blend)):
                _save_pretrained(model, to)
            else:
                save_model(model, str(to / "model.safetensors"), metadata={"format": "pt"})
            # The model's own configuration has been adapted for scoring.
            _copy(_definition(folder), to)

    def read(self, folder: Path, like: Checkpoint) -> Predictor:
        """What was written, as its user will load it. A state dict must fit key for key."""
        if not (file := folder / STATE_DICT).is_file():
            written = Checkpoint(
                None, like.path, folder, applied_to=like.applied_to if is_adapter(folder) else None
            )
            return Predictor.of(written, replace(self.loader, build=None))
        predictor = Predictor.of(like, self.loader)
        predictor.model.load_state_dict(read_checkpoint(file, allow_pickle=self.loader.allow_pickle))
        return predictor

    def write_preprocessing(self, run: Run, tokenizer: Any, to: Path) -> None:
        """The tokenizer and the image processor that the scores were measured with."""
        for name in _FOR_INPUTS:
            for file in [home / name for home in run.homes if (home / name).is_file()][:1]:
                _copy([file, *_code_named_in(file)], to)
        found = find_tokenizer(tokenizer, run.homes, trust_remote_code=self.loader.trust_remote_code)
        if found is not None:
            found.backend.save_pretrained(to)

    def _folder(self, checkpoint: Checkpoint) -> Path | None:
        """Of a checkpoint that says how to build its model."""
        source = checkpoint.resolve()
        return None if isinstance(source, nn.Module) or self.loader.build is not None else home_of(source)

    def _is_from_transformers(self, checkpoint: Checkpoint) -> bool:
        source = checkpoint.resolve()
        return isinstance(source, nn.Module) and type(source).__module__.startswith("transformers.")

    def _model(self, blend: Blend) -> nn.Module:
        """On the CPU and in the precision of its checkpoints, whatever it was scored in."""
        source = blend[-1][0].resolve()
        stored = usual_dtype(tensors_in(source if isinstance(source, nn.Module) else self._saved(source)))
        stored = stored or self.loader.dtype
        loader = replace(self.loader, dtype=torch.promote_types(stored, self.loader.dtype))
        model = averaged_model(blend, loader, self.batches).cpu()
        return model if loader.dtype == stored else model.to(stored)

    def _saved(self, source: Path) -> Any:
        return read_checkpoint(source, allow_pickle=self.loader.allow_pickle)

    def _has_plain_names(self, folder: Path) -> bool:
        """transformers does not find the weights of a compiled model under their saved names."""
        state = state_in(self._saved(folder))
        return unwrapped(state).keys() == state.keys()

    def _write_adapter(self, blend: Blend, newest: Path, base: BaseModel, to: Path) -> None:
        config = json_in(newest / ADAPTER_CONFIG)

        def saved(checkpoint: Checkpoint) -> Any:
            if (folder := self._folder(checkpoint)) is None or not is_adapter(folder):
                return None
            own = json_in(folder / ADAPTER_CONFIG)
            if any(own.get(name) != config.get(name) for name in ("r", "lora_alpha", "rank_pattern")):
                raise UnreadableError("its adapters differ in their settings")
            return unwrapped(self._saved(folder))

        if len(blend) == 1:
            write_adapter(self._saved(newest), config, base, to)
        else:
            write_adapter(*averaged_lora(((saved(each), share) for each, share in blend), config), base, to)


def _save_pretrained(model: Any, to: Path) -> None:
    text = model.config.get_text_config()
    if getattr(text, "pad_token_id", None) == -1:  # It stood in for none while the model was scored.
        text.pad_token_id = None
    with quietly():
        model.save_pretrained(to)


def _definition(folder: Path) -> list[Path]:
    """The configurations of a saved model and the code that they name. Other scripts beside it stay there."""
    configs = [folder / name for name in _CONFIGS if (folder / name).is_file()]
    return [*configs, *(file for config in configs for file in _code_named_in(config))]


def _code_named_in(config: Path) -> list[Path]:
    """The modules of its `auto_map` that lie beside it, and those that they import relatively."""
    from transformers.dynamic_module_utils import get_relative_import_files

    named = json_in(config).get("auto_map") or {}
    classes = [each for value in named.values() for each in (value if isinstance(value, list) else [value])]
    wanted = {f"{each.rpartition('.')[0]}.py" for each in filter(None, classes)}
    modules = [file for file in config.parent.glob("*.py") if file.name in wanted]
    return [*modules, *(Path(each) for module in modules for each in get_relative_import_files(module))]


def _copy(files: Iterable[Path], to: Path) -> None:
    for file in files:
        shutil.copyfile(file, to / file.name)
