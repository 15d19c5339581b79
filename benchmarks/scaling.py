"""The CPU time of each command at N and at 10 N rows, and on wide inputs, through the public call.

python -m benchmarks.scaling
"""

import time
from functools import partial

import numpy as np
from sklearn.linear_model import RidgeClassifier

import ontogeny


def labelled(rng, rows, width, classes):
    y = np.arange(rows) % classes
    return (rng.normal(size=(classes, width))[y] + 1.5 * rng.normal(size=(rows, width))).astype("f4"), y


def holdout(rng, rows):
    truth = rng.integers(2, size=rows)
    table = {
        "y": truth,
        "day": np.arange(rows),
        **{name: (truth + rng.random(rows) * 3) / 4 for name in "ab"},
    }
    return partial(ontogeny.holdout, table, truth_column="y", prediction_column="a,b", time_column="day")


def head(rng, rows, width=8, classes=2):
    return partial(ontogeny.head, labelled(rng, rows, width, classes), task="classification")


def head_in_groups(rng, rows):
    x, y = labelled(rng, rows, 8, 2)
    return partial(ontogeny.head, {"x": x, "y": y, "who": np.arange(rows) // 4}, group_column="who")


def retrain(rng, rows, vary):
    data = labelled(rng, rows, 8, 2)
    return partial(ontogeny.retrain, RidgeClassifier(), train=data, vary=vary, repeats=5, progress=False)


def skills(rng, rows, tags=3):
    chosen = rng.random((rows, 5 * tags)).argsort(axis=1)[:, :tags].tolist()
    table = {"passed": rng.random(rows) < 0.8, "skills": [";".join(map(str, each)) for each in chosen]}
    return partial(ontogeny.skills, table)


def clone(rng, rows):
    """Of as many rows as it is given, with the budget that they get by default."""
    ids = rng.integers(3, size=(rows, 32)).cumsum(axis=1) % 20
    return partial(ontogeny.clone, ids, order=2, sequences=rows, progress=False)


CASES = {
    "`holdout`, two models in time": (holdout, 100_000),
    "`head`, 8 features": (head, 20_000),
    "`head`, groups of 4 rows": (head_in_groups, 20_000),
    "`head`, 128 features and 10 classes": (partial(head, width=128, classes=10), 3000),
    **{
        f"`retrain --vary {vary}`": (partial(retrain, vary=vary), 20_000)
        for vary in ("noise", "size", "subsets")
    },
    "`skills`, 3 tags an item": (skills, 50_000),
    "`skills`, 100 tags an item": (partial(skills, tags=100), 2000),
    "`clone`, rows of 32 tokens": (clone, 1000),
    "`head`, 64 features and 1,000 classes": (partial(head, width=64, classes=1000), 2000),
}


def seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def main():
    rng = np.random.default_rng(0)
    for warm_up in (holdout, head, skills):
        warm_up(rng, 500)()
    print("| Command | N | Seconds at N | At 10 N | Ratio |\n|---|---|---|---|---|")
    for name, (make, rows) in CASES.items():
        small, large = (seconds(make(rng, count)) for count in (rows, 10 * rows))
        print(f"| {name} | {rows:,} | {small:.2f} | {large:.1f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
