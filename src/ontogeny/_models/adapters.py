"""PEFT adapters. One is merged into its base only where that leaves PEFT's own forward pass as it is."""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ontogeny._errors import InputError, describe, needing_extra
from ontogeny._models.base_model import load_base
from ontogeny._models.files import read_checkpoint
from ontogeny._models.run import UnreadableError
from ontogeny._models.state_dicts import misfit

_ROUNDING = 1e-4
"""How far merging may move a logit, as a share of the largest."""
_CHECK_THE_BASE = "Check that the base model is the right one."


def load_adapted(folder: Path, where: str, task: str | None, **options: Any) -> nn.Module:
    """A transformers model, which has the adapter merged in or else keeps PEFT's layers."""
    with needing_extra("peft", f"The adapter {where}"):
        import peft

    saved = read_checkpoint(folder, allow_pickle=options["allow_pickle"])

    def applied() -> Any:
        base = load_base(folder, saved, where, task, **options)
        return _applied(base, peft.PeftConfig.from_pretrained(str(folder)), saved, where)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            adapted = applied()
            if not _may_merge(adapted):
                return adapted.get_base_model()
            merged = _merged(adapted)
            del adapted
            return applied().get_base_model() if merged is None else merged
    except (InputError, UnreadableError):
        raise
    except Exception as error:  # peft has no one exception for an adapter that does not fit.
        cause = f"the adapter cannot be applied ({describe(error)})."
        raise InputError(cause, _CHECK_THE_BASE, where) from error


def _applied(base: nn.Module, config: Any, saved: Mapping[str, Any], where: str) -> Any:
    import peft

    kind = config.peft_type.value
    if getattr(config, "alora_invocation_tokens", None):
        kind = "activated LoRA"
    if config.is_prompt_learning or kind in ("activated LoRA", "XLORA", "POLY"):
        cause = f"adapters of the kind {kind} change how the model is called, and cannot be scored."
        raise InputError(cause, "Only adapters that change its layers, such as LoRA, are read.", where)
    adapted = peft.PeftModel(base, config).eval()
    expected = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    if absent := sorted(expected.keys() - saved.keys()):
        raise misfit(f"{absent[0]!r} is missing from it", "Save the adapter again.", where)
    unplaced = peft.set_peft_model_state_dict(adapted, dict(saved)).unexpected_keys
    prefix = getattr(adapted.base_model, "prefix", None)
    if surplus := [key for key in unplaced if prefix and prefix in key]:
        raise misfit(f"it holds {min(surplus)!r}, for a layer that the base lacks", _CHECK_THE_BASE, where)
    return adapted


def _may_merge(adapted: Any) -> bool:
    """Half precision would round the update away, and a tied layer would pass it on to its twin."""
    model = adapted.get_base_model()
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    layers = [module.base_layer for module in model.modules() if hasattr(module, "base_layer")]
    tied = any(uses[id(weight)] > 1 for layer in layers for weight in layer.parameters())
    return not tied and model.dtype in (torch.float32, torch.float64)


@torch.no_grad()
def _merged(adapted: Any) -> nn.Module | None:
    """None unless the merged model is seen to give the adapted one's logits. Either way that is used up."""
    try:
        inputs = _trial_inputs(adapted.get_base_model())
        before = adapted(**inputs).logits
        merged = adapted.merge_and_unload()
        moved = (merged(**inputs).logits - before).abs().max()
    except Exception:  # Not every kind of adapter can be merged, nor every model be called like this.
        return None
    return merged if moved <= _ROUNDING * before.abs().max() else None


def _trial_inputs(model: Any) -> dict[str, torch.Tensor]:
    generator, config = torch.Generator().manual_seed(0), model.config
    if model.main_input_name == "input_ids":
        tokens = len(model.get_input_embeddings().weight)
        return {"input_ids": torch.randint(tokens, (1, 8), generator=generator)}
    side = getattr(config, "image_size", 224)
    return {model.main_input_name: torch.randn(1, config.num_channels, side, side, generator=generator)}
