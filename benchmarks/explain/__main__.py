"""`explain` on planted sources and real wrong labels, and beside plain scoring and Captum's TracIn.

python -m benchmarks.explain DATA images table chats --seeds 100 120
python -m benchmarks.explain DATA cifar cifar-class --seeds 100 105
python -m benchmarks.explain DATA cost captum

DATA is a folder with fashion_mnist.npz, cifar10.npz and cifar10n_labels.npz, as for benchmarks.labels.
`captum` needs `pip install captum`.
"""

import argparse
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy import stats
from sklearn.metrics import roc_auc_score

import ontogeny
from benchmarks.explain import tasks
from ontogeny._commands.explain.explainer import Explainer
from ontogeny._commands.explain.options import ExplainOptions
from ontogeny._models.runs.find import find_run
from ontogeny._profiler.measuring.scored_run import ScoredRun
from ontogeny._questions.measurement import Scores
from ontogeny._questions.plan import Request
from ontogeny._tasks.base import Pass

PLANTED = {"images": tasks.images, "table": tasks.table, "chats": tasks.chats}
HARMFUL = f"source={tasks.HARMFUL}"


def explained(case, seed):
    """The report's groups, each row's effect and own loss, and the model."""
    with tempfile.TemporaryDirectory() as folder:
        model, losses = case.trained(seed, folder=folder)
        report = ontogeny.explain(folder, progress=False, **case.options)
    return report.explain.groups, report.read("influence.parquet")["effect"].to_numpy(), losses, model


def retrained(case, seed, model, effects, losses, count):
    """The loss on fresh rows: as trained, and without so many rows by effect, by own loss and at random."""
    rankings = (effects, losses, np.random.default_rng(seed).random(len(effects)))
    models = [model, *(case.trained(seed, np.argsort(-each)[count:])[0] for each in rankings)]
    with torch.no_grad():
        return [float(case.losses(each, *case.fresh).mean()) for each in models]


def print_retraining(name, rows):
    rows = np.array(rows)
    wins = (rows[:, 1] < rows[:, 2:].min(1)).sum()
    means = "{:.3f} as trained; without rows by effect {:.3f}, by loss {:.3f}, at random {:.3f}"
    print(f"{name}: loss {means.format(*rows.mean(0))}; effect is best in {wins} of {len(rows)}")


def planted(name, data, seeds, retrainings):
    counts, areas, after = np.zeros(4, int), [], []
    for seed in seeds:
        case, control = (PLANTED[name](data, np.random.default_rng(seed), each) for each in (True, False))
        groups, effects, losses, model = explained(case, seed)
        accused = [each.name for each in groups if each.stands_out]
        first = next(each.name for each in groups if each.name.startswith("source="))
        in_control = any(each.stands_out for each in explained(control, seed)[0])
        counts += [first == HARMFUL, HARMFUL in accused, bool(set(accused) - {HARMFUL}), in_control]
        areas.append([roc_auc_score(case.wrong, each) for each in (effects, losses)])
        if len(after) < retrainings:
            after.append(retrained(case, seed, model, effects, losses, case.wrong.sum()))
    told = "first {}, accused {}, another accused {}, any accused without a harmful source {}".format(*counts)
    (mean, by_loss), least = np.mean(areas, axis=0), np.min(areas, axis=0)[0]
    print(f"{name}, {len(seeds)} seeds: {told}; AUROC {mean:.3f} (least {least:.3f}), by loss {by_loss:.3f}")
    print(f"{name}: AUROC above 0.95 in {(np.array(areas)[:, 0] > 0.95).sum()}")
    if after:
        print_retraining(name, after)


def cifar(name, folder, seeds):
    data, labels = (dict(np.load(folder / f"{each}.npz")) for each in ("cifar10", "cifar10n_labels"))
    areas, after = [], []
    for seed in seeds:
        case = tasks.crowd_labels(data, labels, np.random.default_rng(seed), name == "cifar-class")
        _, effects, losses, model = explained(case, seed)
        areas.append([roc_auc_score(case.wrong, each) for each in (effects, losses)])
        after.append(retrained(case, seed, model, effects, losses, len(effects) // 10))
    print("{}: AUROC {:.3f}, by loss {:.3f}".format(name, *np.mean(areas, axis=0)))
    print_retraining(name, after)


def seconds(work):
    """The processor time of the fastest of three calls."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def cost(name, case):
    """Both sides load each checkpoint, and neither reads the data."""
    with tempfile.TemporaryDirectory() as folder:
        case.trained(0, folder=folder)
        run = find_run(folder)
        explainer = Explainer(run, ExplainOptions.among(case.options | {"run": folder}))
        task, query, rows = explainer.splits.task, explainer.query, explainer.train
        requests = [
            ("", Request(str(at), Scores(Pass(task, each))))
            for at, each in enumerate([rows, *(examples for examples, _ in query)])
        ]

        def score():
            scored = ScoredRun(run, explainer.scored[0].scorer)
            scored.allows_copies = True
            scored.measure(requests)

        own, plain, peaks = seconds(lambda: explainer.effects(query)), seconds(score), []
        for count in (4096, 16384) if name != "chats" else ():
            explainer.train = rows[np.arange(count) % len(rows)]
            tracemalloc.start()
            explainer.effects(query)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    growth = f"; arrays grow by {(peaks[1] - peaks[0]) / 12288:.0f} bytes a row" if peaks else ""
    print(f"{name}: {own:.3f} s, scoring {plain:.3f} s, ratio {own / plain:.1f}{growth}")


def beside_captum(case):
    from captum.influence import TracInCP

    def load(model, path):
        model.load_state_dict(load_file(path))
        return 1.0

    with tempfile.TemporaryDirectory() as folder:
        case.trained(0, folder=folder)
        own = seconds(lambda: ontogeny.explain(folder, progress=False, **case.options))
        effects = ontogeny.explain(folder, progress=False, **case.options).read("influence.parquet")["effect"]
        tracin = TracInCP(
            case.build(),
            torch.utils.data.TensorDataset(*case.train),
            sorted(map(str, Path(folder).glob("*/model.safetensors"))),
            load,
            loss_fn=torch.nn.CrossEntropyLoss(reduction="sum"),
            batch_size=256,
            sample_wise_grads_per_batch=True,
        )
        start = time.process_time()
        theirs = tracin.influence(case.query, aggregate=True)[0]
        spent = time.process_time() - start
    correlation = stats.spearmanr(effects, -theirs).statistic
    print(f"captum: explain {own:.2f} s, TracInCP {spent:.2f} s, rank correlation {correlation:.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=[*PLANTED, "cifar", "cifar-class", "cost", "captum"])
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 120), metavar=("FIRST", "END"))
    parser.add_argument("--retrainings", type=int, default=5, help="for how many of the seeds")
    given = parser.parse_args()
    data, seeds = dict(np.load(given.data / "fashion_mnist.npz")), range(*given.seeds)
    cases = {name: make(data, np.random.default_rng(seeds[0]), True) for name, make in PLANTED.items()}
    for part in given.parts:
        if part in PLANTED:
            planted(part, data, seeds, given.retrainings)
        elif part.startswith("cifar"):
            cifar(part, given.data, seeds)
        elif part == "captum":
            beside_captum(cases["images"])
        else:
            for name, case in cases.items():
                cost(name, case)


if __name__ == "__main__":
    main()
