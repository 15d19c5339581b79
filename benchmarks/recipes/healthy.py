"""Recipes that people use on purpose, and that the diagnosis must not fault."""

from dataclasses import replace
from functools import partial

from torch.nn import functional as F

from benchmarks.recipes.training import SCHEDULES, Recipe


def focal_loss(outputs, targets):
    loss = F.cross_entropy(outputs, targets, reduction="none")
    return ((1 - (-loss).exp()) ** 2 * loss).mean()


def imbalanced(data, rng):
    """Keeps a quarter of the rows of class 0, in every split."""

    def thinned(x, y):
        kept = (y != 0) | (rng.random(len(y)) < 0.25)
        return x[kept], y[kept]

    return replace(data, **{name: thinned(*getattr(data, name)) for name in ("train", "test", "fresh")})


_ANY, _VECTORS = ("classification", "regression", "causal"), ("classification", "regression")
_HEALTHY = (
    (Recipe("plain"), _ANY),
    (Recipe("constant_rate", schedule=SCHEDULES["constant"]), _ANY),
    (Recipe("sgd", sgd=True, weight_decay=5e-4), _ANY),
    (Recipe("dropout", dropout=0.2, weight_decay=0.05), _ANY),
    (Recipe("restarts", schedule=SCHEDULES["restarts"], checkpoints=8), _ANY),
    (Recipe("one_cycle", schedule=SCHEDULES["one_cycle"]), _ANY),
    (Recipe("frozen_backbone", tuning="head", rate=3, length=0.6), _ANY),
    (Recipe("lora", tuning="lora", rate=3, length=0.6), _ANY),
    (
        Recipe("label_smoothing", loss=partial(F.cross_entropy, label_smoothing=0.1)),
        ("classification", "causal"),
    ),
    (Recipe("mixup", mixup=0.4), _VECTORS),
    (Recipe("augmentation", augment=True), _VECTORS),
    (Recipe("weighted_sampler", sampler="weighted", data=imbalanced), ("classification",)),
    (Recipe("focal_loss", loss=focal_loss), ("classification",)),
    (Recipe("huber_loss", loss=F.huber_loss), ("regression",)),
)


def healthy_recipes(pair):
    """The healthy recipes that suit a pair. SGD learns nothing from sparse words in so few steps."""
    suited = [recipe for recipe, tasks in _HEALTHY if pair.task in tasks]
    return [each for each in suited if not (each.sgd and pair.inputs == "words")]
