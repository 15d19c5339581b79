"""An order-2 clone of a protein family against the `ardca` package: two-point Pearson, and time.

    pip install ardca==0.1.1 adabmDCA==0.3.3
    python -m benchmarks.families PF00014.fasta

Both start from the file, weight its rows at 80% identity, fit with their defaults and draw as many rows
as it has, in float32 on the same threads. One measure scores both against the whole weighted alignment.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from adabmDCA.dataset import DatasetDCA
from adabmDCA.functional import one_hot
from arDCA.models import arDCA
from arDCA.parser import add_args_train

from ontogeny import clone
from ontogeny._data.text.alignments import read_alignment
from ontogeny._research.spelling import Spelling
from ontogeny._stats.identity import weights_and_clusters
from ontogeny._stats.moments import aligned_agreement


def by_ontogeny(path, letters, count):
    rows = clone(path, order=2, sequences=count, device="cpu", progress=False).samples
    return np.array([[letters.index(letter) for letter in row] for row in rows])


def by_ardca(path, letters, count):
    """The steps of `arDCA train`, with that command's defaults."""
    given = add_args_train(argparse.ArgumentParser()).parse_args(["--data", str(path)])
    data = DatasetDCA(path_data=path, alphabet=letters, clustering_th=0.8, device=torch.device("cpu"))
    torch.manual_seed(0)
    model = arDCA(L=data.get_num_residues(), q=len(letters))
    model.fit(
        X=one_hot(data.data, num_classes=len(letters)).float(),
        weights=data.weights,
        optimizer=torch.optim.Adam(model.parameters(), lr=given.lr),
        max_epochs=given.nepochs,
        epsconv=given.epsconv,
        pseudo_count=1 / data.get_effective_size(),
        reg_h=given.reg_h,
        reg_J=given.reg_J,
    )
    with torch.no_grad():
        return model.sample(count).argmax(-1).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("alignment", type=Path)
    family = read_alignment(parser.parse_args().alignment)
    distinct, copies = np.unique(family.codes, axis=0, return_counts=True)
    weights, _ = weights_and_clusters(distinct, copies)
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "family.fasta")
        path.write_bytes(Spelling(family.letters).file_content(family.codes, path, None))
        for name, method in (("ardca", by_ardca), ("ontogeny", by_ontogeny)):
            wall, cpu = time.perf_counter(), time.process_time()
            rows = method(path, family.letters, len(family.codes))
            seconds[name], cpu = time.perf_counter() - wall, time.process_time() - cpu
            pearson = aligned_agreement(rows, distinct, 2, weights)
            print(f"{name}: Pearson {pearson:.3f} in {seconds[name]:.1f} s ({cpu:.0f} CPU s)", flush=True)
    ratio = seconds["ardca"] / seconds["ontogeny"]
    print(f"{torch.get_num_threads()} threads; ardca takes {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
