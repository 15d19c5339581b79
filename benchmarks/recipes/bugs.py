"""Everyday bugs, each planted in a recipe, with the code that should name it and that code's remedy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.recipes.pairs import Pair
from benchmarks.recipes.training import SCHEDULES, Recipe

PLAIN = Recipe()
SIDES = ("train", "test", "fresh")


@dataclass(frozen=True)
class Bug:
    code: str
    recipe: Recipe
    remedy: dict
    """The fields of the recipe that change when the finding's remedy is followed to the letter."""
    suits: Callable[[Pair], bool] = lambda pair: True
    control: Recipe = PLAIN
    """The same recipe without the bug."""

    @property
    def mended(self):
        return replace(self.recipe, name=f"{self.recipe.name}_mended", **self.remedy)


def _inputs(change, sides=SIDES):
    def changed(data, rng):
        return replace(data, **{n: (change(getattr(data, n)[0]), getattr(data, n)[1]) for n in sides})

    return changed


def _raw(x):
    """Pixels of about 0 to 255, or columns in units from a tenth to a thousand."""
    if x.ndim > 2:
        return 75 * x + 70
    units = np.random.default_rng(0).permutation(np.geomspace(0.1, 1000, x.shape[1])).astype("f")
    return (x + 2) * units


def _raw_then_standardised(data, rng):
    data = _inputs(_raw)(data, rng)
    mean, deviation = data.train[0].mean(0), data.train[0].std(0)
    return _inputs(lambda x: (x - mean) / np.where(deviation > 1, deviation, deviation + 0.1))(data, rng)


def _sorted(data, rng):
    x, y = data.train
    order = np.argsort(y.ravel(), kind="stable")
    return replace(data, train=(x[order], y[order]))


def _wrong_source(data, rng, dropped=False):
    """One source, which has two rows in five, has wrong targets. The fresh rows have only right ones."""
    sides, sources = {}, []
    for name in ("train", "test"):
        x, y = (each.copy() for each in getattr(data, name))
        source = np.array(["north", "south", "east", "vendor", "vendor"])[np.arange(len(y)) % 5]
        wrong = source == "vendor"
        if x.dtype.kind == "i":
            x[wrong] = y[wrong] = rng.permuted(x[wrong], axis=1)
        else:
            y[wrong] = (y[wrong] + 1) % (y.max() + 1) if y.dtype.kind == "i" else -y[wrong]
        kept = ~wrong if dropped else slice(None)
        sides[name] = x[kept], y[kept]
        sources.append(source[kept])
    return replace(data, **sides, columns={"source": tuple(sources)})


def _layers(model):
    return [each for each in model.modules() if isinstance(each, nn.Linear | nn.Conv2d)]


def _norms(model):
    return [each for each in model.modules() if isinstance(each, nn.BatchNorm2d)]


def _after_head(layer):
    def changed(model):
        model.head = nn.Sequential(model.head, layer)
        return model

    return changed


def _bottleneck(model, width=1):
    head = model.head
    model.head = nn.Sequential(nn.Linear(head.in_features, width), nn.Linear(width, head.out_features))
    return model


def _slow_statistics(model):
    for each in _norms(model):
        each.momentum = 0.001
    return model


def _keras_momentum(model):
    for each in _norms(model):
        each.momentum = 0.99
    return model


def _stale_statistics(model):
    """The statistics stop following the weights after ten steps, as when they are not saved or averaged."""

    def stop(layer, inputs):
        layer.momentum = 0.1 if layer.num_batches_tracked < 10 else 0.0

    for each in _norms(model):
        each.register_forward_pre_hook(stop)


def _negative_biases(model):
    """Of the last hidden layer."""
    layer = _norms(model)[1] if _norms(model) else _layers(model)[-2]
    layer.bias[: len(layer.bias) * 15 // 16] = -10


def _without_first(model):
    left_out = {id(each) for layer in _layers(model)[:1] for each in layer.parameters()}
    return [each for each in model.parameters() if id(each) not in left_out]


def _restarted(done):
    return 10 * SCHEDULES["cosine"](done if done < 0.9 else done - 0.9)


def _not_restarted(done):
    return 10 * SCHEDULES["cosine"](done)


def _broadcast(outputs, targets):
    return (outputs - targets[:, 0]).square().mean()


def _class_dropped(outputs, targets):
    return F.cross_entropy(outputs, targets, ignore_index=0)


def _softmax_first(outputs, targets):
    return F.cross_entropy(outputs.softmax(1), targets)


def _classifies(pair):
    return pair.task == "classification"


def _has_vectors(pair):
    return pair.inputs in ("table", "images")


def _has_batchnorm(pair):
    with torch.random.fork_rng():
        return bool(_norms(pair.build(0.0)))


BUGS = (
    Bug("underfitting", Recipe("bottleneck", model=_bottleneck), {"model": partial(_bottleneck, width=16)}),
    Bug("underfitting", Recipe("heavy_dropout", dropout=0.9), {"dropout": 0.3}),
    Bug(
        "input_shift",
        Recipe("held_out_unnormalised", data=_inputs(lambda x: 0.3 * x + 0.3, SIDES[1:])),
        {"data": None},
        _has_vectors,
    ),
    Bug(
        "unscaled_inputs",
        Recipe("raw_inputs", data=_inputs(_raw)),
        {"data": _raw_then_standardised},
        _has_vectors,
    ),
    Bug(
        "batchnorm_statistics",
        Recipe("stale_statistics", initialise=_stale_statistics),
        {"initialise": None},
        _has_batchnorm,
    ),
    Bug(
        "batchnorm_statistics",
        Recipe("slow_statistics", model=_slow_statistics),
        {"model": None},
        _has_batchnorm,
    ),
    Bug(
        "batchnorm_statistics",
        Recipe("keras_momentum", model=_keras_momentum),
        {"model": None},
        _has_batchnorm,
    ),
    Bug("frozen_weights", Recipe("first_layer_left_out", parameters=_without_first), {"parameters": None}),
    Bug(
        "frozen_weights",
        Recipe("only_the_head", parameters=lambda model: model.head.parameters()),
        {"parameters": None},
    ),
    Bug("dead_units", Recipe("negative_biases", initialise=_negative_biases), {"initialise": None}),
    Bug(
        "constant_output",
        Recipe("broadcast_loss", loss=_broadcast),
        {"loss": None},
        lambda pair: pair.task == "regression",
    ),
    Bug(
        "constant_output",
        Recipe("relu_on_logits", model=_after_head(nn.ReLU())),
        {"model": None},
        _classifies,
    ),
    Bug("constant_output", Recipe("class_ignored", loss=_class_dropped), {"loss": None}, _classifies),
    Bug(
        "double_softmax",
        Recipe("softmax_in_model", model=_after_head(nn.Softmax(1))),
        {"model": None},
        _classifies,
    ),
    Bug(
        "double_softmax",
        Recipe("softmax_in_loss", loss=_softmax_first, rate=4),
        {"loss": None},
        _classifies,
        Recipe("brisk_rate", rate=4),
    ),
    Bug("learning_rate", Recipe("rate_too_high", rate=100), {"rate": 10}),
    Bug("learning_rate", Recipe("rate_too_low", rate=0.02), {"rate": 0.2}),
    Bug("learning_rate", Recipe("no_zero_grad", zero_grad=False), {"zero_grad": True}),
    Bug(
        "learning_rate",
        Recipe("schedule_restarted", schedule=_restarted, checkpoints=10),
        {"schedule": _not_restarted},
        control=Recipe("high_rate", rate=10),
    ),
    Bug(
        "learning_rate",
        Recipe("decayed_each_batch", schedule=lambda done: 0.5 ** (60 * done)),
        {"schedule": lambda done: 0.5 ** (3 * done)},
    ),
    Bug("weight_decay", Recipe("strong_decay", weight_decay=10), {"weight_decay": 0.1}),
    Bug(
        "unshuffled_data",
        Recipe("sorted_rows", data=_sorted, sampler="in_order", schedule=SCHEDULES["constant"]),
        {"sampler": "shuffled"},
        lambda pair: pair.task != "causal",
        Recipe("constant_rate", schedule=SCHEDULES["constant"]),
    ),
    Bug(
        "bad_group",
        Recipe("wrong_source", data=_wrong_source),
        {"data": partial(_wrong_source, dropped=True)},
        lambda pair: not _has_batchnorm(pair),
    ),
)
