"""A held-out file is often its domains one after the other."""

import numpy as np

from tests.classifiers import planted_run, profiled, rows


def test_rows_that_are_sorted_by_a_few_domains_are_no_time_series(tmp_path):
    rng, run = np.random.default_rng(0), planted_run(tmp_path, [(0,), (1,)])
    x, y = rows(1200, rng)
    y[-200:] = 1 - y[-200:]
    train, domains = {"x": x[:400], "y": y[:400]}, np.repeat(["easy", "hard"], (600, 200))
    named, bare = (
        profiled(run, train=train, test={"x": x[400:], "y": y[400:], "domain": domains}, by=by, only="trust")
        for by in ("domain", None)
    )
    assert (named.runs[0].trust.structure, bare.runs[0].trust.structure) == ("independent", "ordered")
    assert any("sorted by domain" in each.assumed for each in named.assumptions)
