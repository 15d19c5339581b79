"""What one checkpoint shows of a run's architecture, before any long work starts."""

from dataclasses import dataclass

import numpy as np
import torch

from ontogeny._errors import InputError
from ontogeny._models.batches import Batch
from ontogeny._models.forward import Predictor
from ontogeny._models.loader import Loader
from ontogeny._models.pretrained import context_of, is_pretrained, task_of
from ontogeny._models.run import Run, UnreadableError
from ontogeny._models.user_code import source_key
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import key_of
from ontogeny._tasks.base import Task


def first_predictor(run: Run, loader: Loader) -> Predictor:
    """The run's earliest checkpoint that can be read, and has finite weights if any has."""
    failures, readable = [], None
    for checkpoint in run.checkpoints:
        try:
            predictor = Predictor.of(checkpoint, loader)
        except UnreadableError as error:
            failures.append(f"{checkpoint.path}: {error}")
            continue
        if not any(parameter.isnan().any() for parameter in predictor.model.parameters()):
            return predictor
        readable = readable or checkpoint
    if readable is not None:
        return Predictor.of(readable, loader)
    raise InputError(f"no checkpoint can be read ({failures[0]}).", "Copy or save them again.", run.name)


@dataclass(frozen=True)
class Claims:
    """What a model says of itself."""

    task: str | None
    model_type: str | None
    context: int | None
    parameters: int

    @classmethod
    def of(cls, predictor: Predictor) -> "Claims":
        model = predictor.model
        task = task_of(model.config) if is_pretrained(model) else None
        model_type = getattr(getattr(model, "config", None), "model_type", None)
        return cls(
            task, model_type, context_of(model), sum(parameter.numel() for parameter in model.parameters())
        )


def vocabulary_of(predictor: Predictor, length: int) -> int:
    with private_randomness(0):
        return predictor(np.zeros((2, length), dtype=np.int64)).shape[2]


def code_of(predictor: Predictor, loader: Loader, batch: Batch) -> str:
    """A digest of all that decides the model's output, apart from the checkpoints' files.

    The output on a few rows stands in for what no source file shows, such as a closure's values.
    """
    modules = list(predictor.model.modules())
    settings = [
        sorted((name, value) for name, value in vars(module).items() if isinstance(value, bool | int | float))
        for module in modules
    ]
    sources = source_key([loader.build, loader.forward, *map(type, modules)])
    with private_randomness(0):
        return key_of(sources, settings, predictor.call(batch).float().cpu().numpy())


def vet(predictor: Predictor, task: Task, inputs: np.ndarray, vocabulary: int) -> None:
    """Refuse a checkpoint whose scores would mean something other than the rest of the report says."""
    if (own := vocabulary_of(predictor, inputs.shape[1])) != vocabulary:
        cause = f"its vocabulary has {own:,} tokens, where the first checkpoint's has {vocabulary:,}."
        raise InputError(cause, "Profile together only models that share a tokenizer.", predictor.where)
    if task.name == "causal" and _looks_ahead(predictor, inputs, vocabulary):
        raise InputError(
            "the model is not causal: its predictions change with later tokens.",
            "Its logits at position j must predict token j + 1. For a masked model, pass --task masked.",
            predictor.where,
        )


def _looks_ahead(predictor: Predictor, inputs: np.ndarray, vocabulary: int) -> bool:
    half = inputs.shape[1] // 2
    changed = inputs.copy()
    changed[:, half:] = (changed[:, half:] + 1) % vocabulary
    laws = []
    for rows in (inputs, changed):
        with private_randomness(0):
            logits = predictor(rows)
        laws.append(logits[:, :half].float().softmax(-1))
    return float((laws[0] - laws[1]).abs().sum(-1).max()) > max(1e-3, 32 * torch.finfo(logits.dtype).eps)
