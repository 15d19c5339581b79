"""The cache holds the user's data, so it does not travel with the report."""

import subprocess

import numpy as np
import pytest

from ontogeny._runtime.cache import Cache, is_entry
from tests.classifiers import planted_run, profiled, rows

DATA = {"train": rows(100, np.random.default_rng(0)), "test": rows(100, np.random.default_rng(1))}


@pytest.fixture
def run(tmp_path):
    return planted_run(tmp_path / "run", [(1,)])


def test_the_cache_lies_beside_the_report_for_its_owner_alone_and_git_ignores_it(run, tmp_path):
    Cache(tmp_path / "out/cache").put("tokens", "left by an earlier command", {"ids": np.ones(3)})
    profiled(run, **DATA, only="trust", out=tmp_path / "out")
    cache, entries = tmp_path / ".ontogeny_cache", list(filter(is_entry, tmp_path.rglob("*")))
    assert entries and all(each.is_relative_to(cache) for each in entries)
    assert not any(each.stat().st_mode & 0o077 for each in (cache, *entries))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    status = subprocess.check_output(["git", "status", "--short"], cwd=tmp_path, text=True)
    assert "out/" in status and cache.name not in status


def test_a_cache_that_the_user_names_is_left_as_it_is(run, tmp_path):
    (cache := tmp_path / "out/cache").mkdir(parents=True)
    Cache(cache).put("kind", "key", {"x": np.ones(1)})
    profiled(run, **DATA, only="trust", out=tmp_path / "out", cache=cache)
    assert Cache(cache).get("kind", "key") and not (cache / ".gitignore").exists()


def test_without_a_place_for_the_cache_the_report_is_still_written(run, tmp_path):
    (tmp_path / ".ontogeny_cache").write_text("in the way")
    report = profiled(run, **DATA, only="trust", out=tmp_path / "out")
    assert "not_cached" in [each.code for each in report.warnings]
    assert not any(map(is_entry, tmp_path.rglob("*")))
