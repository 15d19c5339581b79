"""The sizes that `profile` and `clone` choose alike."""

import torch

from ontogeny._data.corpus import Corpus
from ontogeny._schema.options import GeneratorOptions

_MOST_PASSES = 8


def most_fit_tokens(options: GeneratorOptions, device: torch.device) -> int:
    return options.fit_tokens or (1 << 21 if device.type == "cpu" else 1 << 24)


def fit_budget(options: GeneratorOptions, device: torch.device, corpus: Corpus) -> int:
    """By default, little data gets a smaller budget: more passes over it would only overfit."""
    return options.fit_tokens or min(most_fit_tokens(options, device), _MOST_PASSES * corpus.fit.size)
