"""How often a nominal 95% interval covers the true mean loss, and each metric, in 2,000 runs a cell.

python -m benchmarks.coverage [losses] [tails] [metrics]
"""

import sys
from functools import partial

import numpy as np
import statsmodels.api as sm

from ontogeny._stats.held_out import mean_loss
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure, looks_dependent
from tests import predictions, series

RUNS = 2000


def squared(rng, rows, phi):
    """The squared errors of a forecast whose errors are autoregressive."""
    losses, structure, _ = series.autoregressive(rng, rows, phi)
    return (2 * np.log(losses) + 0.25) ** 2, structure, 1.0


CELLS = {
    "independent, 2,000": partial(series.autoregressive, rows=2000, phi=0),
    "independent, 200": partial(series.autoregressive, rows=200, phi=0),
    "independent 0/1, 500": partial(series.sticky, rows=500, stay=0),
    "AR(0.5), 500": partial(series.autoregressive, rows=500, phi=0.5),
    "AR(0.9), 2,000": partial(series.autoregressive, rows=2000, phi=0.9),
    "AR(0.99), 2,000": partial(series.autoregressive, rows=2000, phi=0.99),
    "AR(0.99), squared, 2,000": partial(squared, rows=2000, phi=0.99),
    "AR(0.99), 20,000": partial(series.autoregressive, rows=20_000, phi=0.99),
    "30 groups": partial(series.grouped, groups=30),
    "30 groups, 0/1": partial(series.grouped, groups=30, binary=True),
    "sticky 0/1, 2,000": partial(series.sticky, rows=2000),
    **{
        f"long memory (Hurst {hurst}), {rows:,}": partial(series.long_memory, rows=rows, hurst=hurst)
        for hurst in (0.7, 0.8, 0.9)
        for rows in (500, 2000, 20_000)
    },
}


def one_run(losses, structure, truth):
    ours, lags = mean_loss(losses, structure), int(4 * (len(losses) / 100) ** (2 / 9))
    hac = sm.OLS(losses, np.ones(len(losses))).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).conf_int()[0]
    covered = [low <= truth <= high for low, high in (Mean.of(losses).interval(), hac, ours.interval())]
    return *covered, bool(ours.doubts), covered[-1] or bool(ours.doubts)


def of_losses():
    rng = np.random.default_rng(0)
    print(
        "| Losses | Naive | HAC | Ontogeny | Says `reliable: false` | Covers or warns "
        "|\n|---|---|---|---|---|---|"
    )
    for name, draw in CELLS.items():
        shares = np.mean([one_run(*draw(rng)) for _ in range(RUNS)], axis=0)
        print(f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |", flush=True)
    labels = np.repeat(np.arange(10), 200)
    alarms = np.mean([looks_dependent(rng.exponential(1 + labels), labels) for _ in range(RUNS)])
    print(f"Rows sorted by label raise an alarm in {alarms:.1%} of runs.")


def heavy_tails():
    """By name, a function that draws losses with their structure and their true mean."""

    def plain(draw, truth, rows):
        return lambda rng: (draw(rng, rows), Structure(), truth)

    def ordered(rng):
        losses, structure, _ = series.autoregressive(rng, 500, 0.5)
        return np.exp(1.5 * (2 * np.log(losses) + 0.25)), structure, np.exp(1.5**2 / 2)

    def simulated(setting):
        truth = setting.draw(np.random.default_rng(1), 1_000_000 // setting.rows)[0][0]["loss"].mean()
        return lambda rng: ((drawn := setting.draw(rng))[0][0]["loss"], drawn[1], truth)

    names = ("10% positive, 60", "3% positive, 500", "20% positive, 12 groups", "Heavy tails, 200")
    cells = {name: simulated(predictions.SETTINGS[name]) for name in names}
    for name, (draw, truth) in series.HEAVY_TAILS.items():
        cells |= {f"{name}, {rows:,}": plain(draw, truth, rows) for rows in (50, 200, 2000)}
    return cells | {"Log-normal (σ = 1.5), AR(0.5), 500": ordered}


def of_tails():
    """The interval of `holdout --loss-column` and of `trust`."""
    rng = np.random.default_rng(0)
    print(
        "| Losses, and rows | Usual | Ontogeny | Says `reliable: false` | Covers or warns |"
        + "\n"
        + "|---" * 5
        + "|"
    )
    for name, draw in heavy_tails().items():
        runs = []
        for losses, structure, truth in (draw(rng) for _ in range(RUNS)):
            means = Mean.of(losses), mean_loss(losses, structure)
            usual, ours = (low <= truth <= high for low, high in map(Mean.interval, means))
            runs.append((usual, ours, warns := bool(means[1].doubts), ours or warns))
        print(
            f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in np.mean(runs, axis=0)) + " |",
            flush=True,
        )


def of_metrics():
    """Each cell is the score's coverage, and after the slash that of a paired difference."""
    for names in (predictions.OF_CLASSES, predictions.OF_VALUES):
        print(f"| Rows | {' | '.join(f'`{name}`' for name in names)} | Warns, at most |")
        print("|---" * (len(names) + 2) + "|")
        for title, setting in predictions.SETTINGS.items():
            if setting.metrics[0].name not in names:
                continue
            found = predictions.coverage(setting, RUNS, np.random.default_rng(0))
            cells = [
                f"{100 * found[name][0]:.1f} / {100 * found[name][3]:.1f}" if name in found else ""
                for name in names
            ]
            warns = 100 * max(shares[1] for shares in found.values())
            print(f"| {title} | {' | '.join(cells)} | {warns:.1f} |", flush=True)


if __name__ == "__main__":
    for name, part in {"losses": of_losses, "tails": of_tails, "metrics": of_metrics}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            part()
