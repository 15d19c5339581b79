"""From each row's loss to the answer of `ontogeny holdout`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._commands.baseline import (
    Baseline,
    Guess,
    guess_classes,
    guess_values,
    recalls_well,
)
from ontogeny._commands.holdout.schema import (
    HoldoutAnswer,
    HoldoutOptions,
    MixingDiagnostic,
    ModelScore,
    PairedDifference,
    RowsNeeded,
)
from ontogeny._schema.held_out import Leak
from ontogeny._stats import bounds
from ontogeny._stats.auc import auc_values
from ontogeny._stats.held_out import described, held_out_bounds, is_blind
from ontogeny._stats.intervals import FEWEST_ROWS, Mean
from ontogeny._stats.sampling import pick, stream
from ontogeny._stats.series import mixing_coefficients
from ontogeny._stats.structure import ROUNDING, Structure, looks_dependent

Scored = dict[str, tuple[np.ndarray, Mean]]

_TRACE_POINTS = 60
_MOST_GROUPS_SHOWN = 500
_MOST_ROWS_FOR_MIXING = 1 << 19


@dataclass(frozen=True)
class Predictions:
    metric: str
    columns: dict[str, Float[np.ndarray, " rows"]]
    """Each model's losses or, for an AUC, its scores."""
    labels: np.ndarray | None
    """What the rows may be sorted by. For an AUC, whether each is positive."""
    structure: Structure
    leaked: Bool[np.ndarray, " rows"] | None = None
    ranked: Collection[str] = ()
    """The models whose probabilities rank two classes clearly better than chance."""


def answer_holdout(given: Predictions, options: HoldoutOptions) -> HoldoutAnswer:
    structure = given.structure
    scored = {name: _scored(given, column, options, slice(None)) for name, column in given.columns.items()}
    values, mean = next(iter(scored.values()))
    dependent = structure.kind == "independent" and looks_dependent(values, given.labels)
    fields = described(mean, values, structure, *["dependent"] * dependent)
    # A model with one loss on every row has no interval, but it can still be compared.
    spread = bool(fields["interval"]) or (
        len(scored) == 2 and "constant" in mean.doubts and not is_blind(mean, structure)
    )
    baselines = _baselines(given, scored, options)
    cap = options.loss_cap or (
        1.0 if given.metric in ("error", "loss") and 0 <= values.min() <= values.max() <= 1 else None
    )
    guarantees = held_out_bounds(values, structure, cap=cap, mixing_time=options.mixing_time) if cap else []
    return HoldoutAnswer(
        **fields,
        metric=given.metric,
        models=[
            ModelScore(
                column=name,
                beats_baseline=baselines[name].beaten if baselines else None,
                **dict(each.estimate()),
            )
            for name, (_, each) in scored.items()
            if spread
        ],
        difference=_difference(given, scored, options) if spread and len(scored) == 2 else None,
        baseline=max(baselines.values(), key=lambda each: (each.beaten, not each.by_ranking), default=None),
        weighs=options.weigh,
        bounds=guarantees,
        leaks=() if given.leaked is None else (_leak(given, given.leaked, options),),
        mixing=None if structure.kind == "grouped" else _mixing(values, structure, options.seed),
        rows_needed=_rows_needed(mean, structure, cap, options) if fields["interval"] else None,
        trace=_trace(values, structure, options.seed),
    )


def _difference(given: Predictions, scored: Scored, options: HoldoutOptions) -> PairedDifference:
    (first, _), (second, _) = scored.values()
    gaps = np.where(np.abs(first - second) > ROUNDING * np.abs(first), first - second, 0)
    paired = _mean(gaps, given.structure, options, Mean.of)
    dependent = given.structure.kind == "independent" and looks_dependent(gaps, given.labels)
    return PairedDifference(
        **dict(paired.estimate()), reliable=not (set(paired.doubts) - {"constant"} or dependent)
    )


def _baselines(given: Predictions, scored: Scored, options: HoldoutOptions) -> dict[str, Baseline]:
    """The training rows are unknown, so the baseline is fitted to the held-out ones."""
    truth, structure = given.labels, given.structure
    if truth is None or given.metric == "loss":
        return {}
    if given.metric == "auc":
        return {
            name: Baseline(name="chance", score=0.5, beaten=mean.interval()[0] > 0.5)
            for name, (_, mean) in scored.items()
        }
    ranked = set(given.ranked)
    if given.metric in ("mae", "mse"):
        guess = guess_values(truth, truth, structure, given.metric, options.loss_cap)
    else:
        guess = guess_classes(truth.astype(int), truth.astype(int), given.metric)
    if given.metric == "error":
        ranked |= {
            name for name, errors in given.columns.items() if recalls_well(truth, errors > 0, structure)
        }
    weights = np.ones(1)
    if options.weigh == "groups" and structure.groups is not None:
        weights = 1 / np.bincount(structure.groups)[structure.groups]
        weights /= weights.mean()
    guess = Guess(guess.name, weights * guess.losses.clip(max=options.loss_cap or np.inf))
    return {
        name: guess.against(weights * losses, structure, ranks=name in ranked)
        for name, losses in given.columns.items()
    }


def _scored(
    given: Predictions, column: np.ndarray, options: HoldoutOptions, rows: np.ndarray | slice
) -> tuple[np.ndarray, Mean]:
    structure = given.structure if isinstance(rows, slice) else given.structure[rows]
    if given.metric != "auc":
        return column[rows], _mean(column[rows], structure, options, Mean.of_losses)
    assert given.labels is not None
    positive = given.labels[rows]
    values = auc_values(positive, column[rows])
    if values.min() == values.max() and values[0] in (0, 1):
        # Perfect ranking shows no spread. The rarer class's rows then count as that many successes.
        units = np.unique(structure.units(len(values))[positive if positive.mean() < 0.5 else ~positive])
        return values, Mean(float(values[0]), 0, 1, len(values), len(units), "share")
    return values, Mean.of(values, structure, "share")


def _mean(
    values: np.ndarray,
    structure: Structure,
    options: HoldoutOptions,
    of: Callable[[np.ndarray, Structure], Mean],
) -> Mean:
    if options.weigh == "rows" or structure.groups is None:
        return of(values, structure)
    means = np.bincount(structure.groups, values) / np.bincount(structure.groups)
    mean = of(means, Structure(np.arange(len(means))))
    doubts = tuple(doubt for doubt in mean.doubts if doubt != "few_rows")
    effective: float = len(means)
    if mean.standard_error and mean.shape != "binary":
        effective = values.var() / mean.standard_error**2
    return replace(mean, rows=len(values), effective_rows=min(effective, len(values)), doubts=doubts)


def _leak(given: Predictions, leaked: np.ndarray, options: HoldoutOptions) -> Leak:
    groups, rest = given.structure.groups, None
    assert groups is not None
    both_classes = given.metric != "auc" or len(np.unique(np.asarray(given.labels)[~leaked])) == 2
    if leaked.any() and (~leaked).sum() >= FEWEST_ROWS and np.ptp(groups[~leaked]) and both_classes:
        rest = _scored(given, next(iter(given.columns.values())), options, ~leaked)[1].estimate()
    return Leak(kind="groups", rows=int(leaked.sum()), groups=len(np.unique(groups[leaked])), without=rest)


def _in_order(values: np.ndarray, structure: Structure) -> np.ndarray:
    return values if structure.times is None else values[np.argsort(structure.times, kind="stable")]


def _mixing(values: np.ndarray, structure: Structure, seed: int) -> MixingDiagnostic | None:
    series = _in_order(values, structure)[:_MOST_ROWS_FOR_MIXING]
    if len(series) < 100:
        return None
    lags = np.unique(np.geomspace(1, len(series) // 10, 16).round().astype(int)).tolist()
    shuffled = stream(seed, "mixing").permutation(series)
    return MixingDiagnostic(
        lags=lags, beta=mixing_coefficients(series, lags), floor=mixing_coefficients(shuffled, lags)
    )


def _rows_needed(
    mean: Mean, structure: Structure, cap: float | None, options: HoldoutOptions
) -> RowsNeeded | None:
    """By default, for half the present width."""
    low, high = mean.interval()
    if low == high:
        return None
    width, rows = options.width or (high - low) / 2, None
    if cap:
        share, time = mean.value / cap, options.mixing_time

        def blocked(count: int) -> float:
            lag = bounds.best_lag(count, time or 1)
            return bounds.blocking(share, -(-count // lag), float(np.exp(-lag / (time or 1))))

        def plain(count: int) -> float:
            return bounds.held_out(share, count, binary=mean.shape == "binary" and structure.groups is None)

        if structure.kind != "ordered" or time:
            rows = bounds.rows_for(blocked if structure.kind == "ordered" else plain, share + width / cap)
        if rows and structure.groups is not None:
            rows = round(rows * mean.rows / (structure.groups.max() + 1))
    # With no errors seen, the interval shrinks like 1 / n, not 1 / √n.
    growth = ((high - low) / width) ** (2 if mean.standard_error else 1)
    return RowsNeeded(width=width, rows=int(np.ceil(min(mean.rows * growth, 1e18))), for_guarantee=rows)


def _trace(values: np.ndarray, structure: Structure, seed: int) -> list[tuple[float, float]]:
    if structure.groups is not None:
        counts = np.bincount(structure.groups)
        shown = np.sort(pick(len(counts), _MOST_GROUPS_SHOWN, stream(seed, "groups")))
        return list(zip(counts[shown], (np.bincount(structure.groups, values) / counts)[shown], strict=True))
    edges = np.unique(np.linspace(0, len(values), _TRACE_POINTS + 1).astype(int))
    means = np.add.reduceat(_in_order(values, structure), edges[:-1]) / np.diff(edges)
    return list(zip((edges[:-1] + edges[1:]) / 2, means, strict=True))
