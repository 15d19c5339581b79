"""The label audit beside cleanlab and area under the margin.

python -m benchmarks.labels fashion_mnist.npz cifar10.npz cifar10n_labels.npz --seeds 100 102 --runs runs/

It needs `pip install cleanlab`. The images are in `x_train` and `x_test`, with labels in `y_train` and
`y_test`. The third file has CIFAR-10N's labels for CIFAR-10's training and then its test rows. What is
trained is kept in --runs, and is not trained again.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy import special
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from torch import nn

import ontogeny

EPOCHS, FOLDS, CLASSES, RARE = 12, 3, 10, 6
"""Fashion-MNIST's class 6, the shirts, is its hardest."""


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(196, 256), nn.ReLU(), nn.Linear(256, CLASSES))


def cnn():
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()

    return nn.Sequential(*block(3, 24), *block(24, 48), nn.Flatten(), nn.Linear(48 * 16, CLASSES))


def halved(images):
    x = torch.tensor(images / 64 - 1.5, dtype=torch.float32).reshape(*images.shape[:3], -1)
    return nn.functional.avg_pool2d(x.permute(0, 3, 1, 2), 2).contiguous().numpy()


def planted(images, form, share, rng):
    """The images, true labels and given labels of 4,000 training rows, and of 2,000 held-out rows."""
    for side, count in (("train", 4000), ("test", 2000)):
        truth = images[f"y_{side}"].astype(int)
        kept = np.flatnonzero((truth != RARE) | (rng.random(len(truth)) < (0.2 if form == "rare" else 1)))
        rows = rng.permutation(kept)[:count]
        truth, shift = truth[rows], 1 if form == "pairwise" else rng.integers(1, CLASSES, count)
        others = rng.permutation(truth) if form == "rare" else (truth + shift) % CLASSES
        given = np.where(rng.random(count) < share, others, truth)
        yield halved(images[f"x_{side}"][rows]), truth, given


def crowd(images, labels):
    for side, given in zip(("train", "test"), np.split(labels, [len(images["y_train"])]), strict=True):
        yield halved(images[f"x_{side}"]), images[f"y_{side}"].astype(int), given.astype(int)


def epochs(build, x, y, seed):
    """The model after each."""
    torch.manual_seed(seed)
    model, x, y = build(), torch.tensor(x), torch.tensor(y)
    optimiser = torch.optim.Adam(model.parameters(), 0.002, fused=True)
    for _ in range(EPOCHS):
        model.train()
        for rows in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
        yield model.eval()


@torch.no_grad()
def logits_of(model, x):
    return model(torch.tensor(x)).numpy()


def trained(folder, build, x, y, seed):
    """The margin's scores from the run itself, and for cleanlab each fold's chances at its best epoch."""
    if not (saved := folder / "peers.npz").exists():
        recorder, margins, rows = ontogeny.Recorder(folder / "run"), [], np.arange(len(y))
        for epoch, model in enumerate(epochs(build, x, y, seed), start=1):
            recorder.record(model, epoch, force=True)
            logits = logits_of(model, x)
            own, logits[rows, y] = logits[rows, y], -np.inf
            margins.append(own - logits.max(axis=1))
        chances = np.zeros((len(y), CLASSES))
        for fit, left in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(x, y):
            tried = [
                special.softmax(logits_of(each, x[left]), 1) for each in epochs(build, x[fit], y[fit], seed)
            ]
            chances[left] = max(
                tried, key=lambda each: np.log(each[np.arange(len(left)), y[left]] + 1e-30).mean()
            )
        np.savez(saved, margins=np.mean(margins, axis=0), chances=chances)
    return np.load(saved)


def compared(folder, build, data, seed):
    (x, truth, y), (new_x, new_truth, new_y) = data
    peers, wrong = trained(folder, build, x, y, seed), truth != y
    report = ontogeny.profile(
        folder / "run", model=build, train=(x, y), test=(new_x, new_y), only="overfitting", progress=False
    )
    answer = report.runs[0].overfitting
    doubts = {
        "Ontogeny": -report.read("examples.parquet")["rank"].to_numpy(),
        "margin": -peers["margins"],
        "cleanlab": -get_label_quality_scores(y, peers["chances"]),
    }
    read = np.argsort(-doubts["Ontogeny"])[: answer.worth_reading or 0]
    low, high = answer.noise_rate.interval
    return {
        **{f"AP, {name}": average_precision_score(wrong, each) for name, each in doubts.items()},
        **{f"First 100, {name}": wrong[np.argsort(-each)[:100]].mean() for name, each in doubts.items()},
        "True rate": wrong.mean(),
        "Rate, Ontogeny": answer.noise_rate.mean,
        "Rate, cleanlab": find_label_issues(y, peers["chances"], n_jobs=1).mean(),
        "Error of the rate": abs(answer.noise_rate.mean - wrong.mean()),
        "Error of the held-out rate": abs(answer.test_noise_rate.mean - (new_truth != new_y).mean()),
        "Interval covers": low <= wrong.mean() <= high,
        "Gives label_noise": any(each.code == "label_noise" for each in report.diagnosis),
        "Worth reading: wrong": wrong[read].sum() / max(len(read), 1),
        "Worth reading: of all wrong": wrong[read].sum() / wrong.sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("fashion", "cifar", "crowd"):
        parser.add_argument(name, type=lambda path: dict(np.load(path)))
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 102), metavar=("FIRST", "LAST"))
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    options = parser.parse_args()
    shares = {"uniform": 0.2, "pairwise": 0.2, "rare": 0.1}
    for name in (*shares, *options.crowd):
        found = []
        for seed in range(options.seeds[0], options.seeds[1] + 1):
            if name in shares:
                build, data = mlp, planted(options.fashion, name, shares[name], np.random.default_rng(seed))
            else:
                build, data = cnn, crowd(options.cifar, options.crowd[name])
            found.append(compared(options.runs / f"{name}-{seed}", build, data, seed))
        print(f"\n{name}: mean, standard deviation, highest")
        for key in found[0]:
            values = 100 * np.array([each[key] for each in found])
            print(f"  {key:28}{values.mean():6.1f}{values.std(ddof=1):6.1f}{values.max():6.1f}", flush=True)


if __name__ == "__main__":
    main()
