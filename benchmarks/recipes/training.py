"""One training loop that follows a recipe, and runs that are kept on disk."""

import json
import math
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from torch import nn
from torch.nn import functional as F

import ontogeny
from benchmarks.recipes.models import with_lora
from benchmarks.recipes.pairs import Data, Pair
from ontogeny._questions.registry import QUESTIONS

WITHOUT_CLONES = [each.name for each in QUESTIONS if each.name != "order"] + ["causes"]
SCHEDULES = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: min(20 * done + 0.1, (1 + math.cos(math.pi * done)) / 2),
    "restarts": lambda done: 1 + math.cos(math.pi * (3 * done % 1)),
    "one_cycle": lambda done: 3 * min(0.04 + done / 0.3, (1 - done) / 0.7),
}


@dataclass(frozen=True)
class Recipe:
    """How to train. The functions among its fields change a step of the loop, such as to plant a bug."""

    name: str = "plain"
    """Names the run's folder, so two recipes must not share it."""
    rate: float = 1.0
    """A multiple of the pair's learning rate. SGD, which has momentum, gets ten times that."""
    sgd: bool = False
    schedule: Callable[[float], float] = SCHEDULES["cosine"]
    """The multiple of the rate, from the share of the steps that is done."""
    length: float = 1.0
    """A multiple of the pair's steps."""
    weight_decay: float = 0.0
    dropout: float = 0.0
    mixup: float = 0.0
    augment: bool = False
    sampler: str = "shuffled"
    """shuffled, weighted (each class is as likely) or in_order."""
    zero_grad: bool = True
    tuning: str | None = None
    """head or lora: only that is trained, from weights that were pretrained on half of the training rows."""
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None
    """Of outputs and targets. A language model's come shifted and flat, as a classifier's."""
    data: Callable[[Data, np.random.Generator], Data] | None = None
    model: Callable[[nn.Module], nn.Module] | None = None
    """Changes the model's code. Ontogeny gets the changed model too."""
    initialise: Callable[[nn.Module], None] | None = None
    """Runs once before training, without gradients."""
    parameters: Callable[[nn.Module], Iterable[nn.Parameter]] | None = None
    """Those that the optimiser gets."""
    checkpoints: int = 5
    """Saved at even steps. With an even seed, step 0 is saved too."""


@dataclass(frozen=True)
class Run:
    pair: Pair
    data: Data
    build: Callable[[], nn.Module]
    folder: Path
    scores: list[float]
    """At each checkpoint, on the fresh rows: the error rate, the RMSE, or a language model's loss."""

    def profile(self, **options):
        """Profiles the run with the default options, but without clones."""
        data = {}
        for side, name in enumerate(("train", "test")):
            x, y = getattr(self.data, name)
            more = {column: values[side] for column, values in self.data.columns.items()}
            if self.pair.task == "causal":
                data[name] = pl.DataFrame({"input_ids": x.tolist(), **more}) if more else x
            elif more:
                data[name] = pl.DataFrame(x.reshape(len(x), -1)).with_columns(label=y.ravel(), **more)
            else:
                data[name] = {"x": x, "y": y}
        options = {"only": WITHOUT_CLONES, "progress": False} | data | options
        return ontogeny.profile(self.folder, model=self.build, **options)


def trained(pair: Pair, recipe: Recipe, seed: int, data_folder: Path, runs_folder: Path) -> Run:
    """Trains the run, unless `runs_folder` has it. The seed fixes rows, first weights and batches."""
    rng = np.random.default_rng(seed)
    data = pair.load(Path(data_folder), rng)
    data = recipe.data(data, rng) if recipe.data else data
    folder = Path(runs_folder) / f"{pair.name}-{recipe.name}-{seed}"
    outcome = folder.with_name(f"{folder.name}.json")
    if not outcome.exists():
        shutil.rmtree(folder, ignore_errors=True)
        outcome.write_text(json.dumps(_train(pair, recipe, data, seed, folder)))
    return Run(pair, data, lambda: _built(pair, recipe), folder, json.loads(outcome.read_text()))


def _built(pair, recipe, start=None):
    model = pair.build(recipe.dropout)
    if start:
        model.load_state_dict(start)
    model = with_lora(model) if recipe.tuning == "lora" else model
    return recipe.model(model) if recipe.model else model


def _train(pair, recipe, data, seed, folder):
    torch.manual_seed(seed)
    start = None
    if recipe.tuning:
        base, half = pair.build(0.0), tuple(each[: len(each) // 2] for each in data.train)
        list(_steps(base, pair, Recipe(length=0.6), half))
        if recipe.tuning == "head":
            base.head.reset_parameters()
        start, kept = base.state_dict(), {"head": "head.", "lora": "lora_"}[recipe.tuning]
        recipe = replace(recipe, parameters=lambda m: [p for name, p in m.named_parameters() if kept in name])
    model, recorder, scores = _built(pair, recipe, start), ontogeny.Recorder(folder), []
    if recipe.initialise:
        with torch.no_grad():
            recipe.initialise(model)
    last = round(pair.steps * recipe.length)
    saves = {round(last * each / recipe.checkpoints) for each in range(seed % 2, recipe.checkpoints + 1)}
    for step in _steps(model, pair, recipe, data.train):
        if step in saves:
            recorder.record(model, step, force=True)
            scores.append(score(pair, model, data.fresh))
    return scores


def _steps(model, pair, recipe, rows):
    """Trains the model, and yields each step's number from 0."""
    x, y = map(torch.as_tensor, rows)
    last = round(pair.steps * recipe.length)
    kind = partial(torch.optim.SGD, momentum=0.9) if recipe.sgd else torch.optim.AdamW
    parameters = (recipe.parameters or nn.Module.parameters)(model)
    optimiser = kind(parameters, 0.0, weight_decay=recipe.weight_decay, fused=True)
    rate = pair.rate * recipe.rate * (10 if recipe.sgd else 1)
    loss = recipe.loss or (F.mse_loss if pair.task == "regression" else F.cross_entropy)
    yield 0
    for step, batch in enumerate(_order(recipe.sampler, y, last * pair.batch).view(last, -1)):
        inputs, targets = _augmented(x[batch], pair) if recipe.augment else x[batch], y[batch]
        model.train()
        if recipe.mixup:
            share = float(torch.distributions.Beta(recipe.mixup, recipe.mixup).sample())
            outputs = model(share * inputs + (1 - share) * inputs.flip(0))
            value = share * loss(outputs, targets) + (1 - share) * loss(outputs, targets.flip(0))
        else:
            value = loss(*_aligned(pair, model(inputs), targets))
        optimiser.param_groups[0]["lr"] = rate * recipe.schedule(step / last)
        if recipe.zero_grad:
            model.zero_grad()
        value.backward()
        optimiser.step()
        yield step + 1


def _order(sampler, y, count):
    if sampler == "weighted":
        return torch.multinomial(1 / y.bincount()[y], count, replacement=True)
    epoch = {"shuffled": torch.randperm, "in_order": torch.arange}[sampler]
    return torch.cat([epoch(len(y)) for _ in range(count // len(y) + 1)])[:count]


def _augmented(x, pair):
    """Shifts images by up to a pixel, and adds noise."""
    if pair.inputs == "images":
        x = x.roll(torch.randint(-1, 2, (2,)).tolist(), (2, 3))
    return x + 0.15 * x.std() * torch.randn_like(x)


def _aligned(pair, outputs, targets):
    if pair.task == "causal":
        return outputs[:, :-1].flatten(0, 1), targets[:, 1:].flatten()
    return outputs, targets


@torch.no_grad()
def score(pair, model, rows):
    """The error rate, the RMSE or a language model's loss. It is infinite for outputs that are not finite."""
    x, y = map(torch.as_tensor, rows)
    outputs, y = _aligned(pair, model.eval()(x), y)
    if not outputs.isfinite().all():
        return math.inf
    if pair.task == "classification":
        return (outputs.argmax(1) != y).float().mean().item()
    return (F.cross_entropy(outputs, y) if pair.task == "causal" else F.mse_loss(outputs, y).sqrt()).item()
