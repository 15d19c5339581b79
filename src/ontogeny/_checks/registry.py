"""The built-in checks. Findings of one severity are reported in this order."""

from pkgutil import resolve_name

from ontogeny._checks.base import BuiltIn
from ontogeny._checks.export_differs import ExportDiffers
from ontogeny._checks.new_at_baseline import NewAtBaseline
from ontogeny._checks.new_is_worse import NewIsWorse

CHECKS: list[type[BuiltIn]] = [
    resolve_name(f"ontogeny._checks.{each}")
    for each in (
        "no_better_than_baseline:NoBetterThanBaseline",
        "setup_mismatch:SetupMismatch",
        "wrong_scaling:WrongScaling",
        "wrong_class_order:WrongClassOrder",
        "broken_checkpoint:BrokenCheckpoint",
        "input_shift:InputShift",
        "unscaled_inputs:UnscaledInputs",
        "unshuffled_data:UnshuffledData",
        "weight_decay:WeightDecay",
        "batchnorm_statistics:BatchNormStatistics",
        "learning_rate:LearningRate",
        "dead_units:DeadUnits",
        "frozen_weights:FrozenWeights",
        "double_softmax:DoubleSoftmax",
        "constant_output:ConstantOutput",
        "bad_group:BadGroup",
        "instability:Instability",
        "likelihood_collapse:LikelihoodCollapse",
        "never_stops:NeverStops",
        "repetition:Repetition",
        "underfitting:Underfitting",
        "forgetting:Forgetting",
        "recitation:Recitation",
        "overfitting:Overfitting",
        "label_noise:LabelNoise",
        "shortcut:Shortcut",
        "leakage:Leakage",
        "weak_class:WeakClass",
        "weak_slice:WeakSlice",
        "still_improving:StillImproving",
    )
]

DIFF_CHECKS: list[type[BuiltIn]] = [ExportDiffers, NewAtBaseline, NewIsWorse]
"""Those of `diff`. Its two models need not come from one run, so these assume nothing about training."""
