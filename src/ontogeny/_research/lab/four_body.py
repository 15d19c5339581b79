"""A source with interactions up to order 4 whose floors are known exactly.

Twenty sites form five independent groups of four. Half of the ten tokens carry the spin z = +1 and half
z = −1. A group's log-weight is 0.25·e₂ + 0.3·e₃ − e₄, where e_k sums the products of k distinct spins.
"""

import itertools

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize
from scipy.special import softmax

TOKENS, GROUPS, GROUP_SIZE = 10, 5, 4
LENGTH = GROUPS * GROUP_SIZE

_COUPLINGS = {2: 0.25, 3: 0.3, 4: -1.0}
_SPINS = np.array(list(itertools.product((1, -1), repeat=GROUP_SIZE)))


def _products(spins: np.ndarray, degree: int) -> Float[np.ndarray, "states terms"]:
    groups = itertools.combinations(range(spins.shape[1]), degree)
    return np.stack([spins[:, list(group)].prod(axis=1) for group in groups], axis=1)


def group_law() -> Float[np.ndarray, " states"]:
    return softmax(sum(strength * _products(_SPINS, k).sum(axis=1) for k, strength in _COUPLINGS.items()))


def sample_rows(count: int, rng: np.random.Generator) -> Int[np.ndarray, "rows length"]:
    spins = _SPINS[rng.choice(len(_SPINS), (count, GROUPS), p=group_law())].reshape(count, LENGTH)
    return (spins < 0) * (TOKENS // 2) + rng.integers(TOKENS // 2, size=spins.shape)


def exact_floor(order: int) -> float:
    """The least loss on one hidden token of any predictor in which at most `order` tokens act together."""
    features, law = np.hstack([_products(_SPINS[:, 1:], degree) for degree in range(order)]), group_law()
    signs, start = _SPINS[:, 0], np.zeros(features.shape[1])
    best = minimize(lambda w: law @ np.logaddexp(0, -signs * (features @ w)), start)
    return float(best.fun + np.log(TOKENS // 2))
