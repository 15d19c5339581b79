"""Two processes over gloo, against one process that trains on the same rows."""

import subprocess
import sys
from pathlib import Path

import pytest

import ontogeny
from tests.commands.monitor.ranks import CASES, TEXT, trained
from tests.commands.monitor.runs import assert_same_losses, network


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_every_rank_takes_part_and_one_writes(tmp_path):
    command, root = (
        [sys.executable, "-m", "tests.commands.monitor.ranks", tmp_path],
        Path(__file__).parents[3],
    )
    logs = [tmp_path / f"{rank}.log" for rank in "01"]
    with logs[0].open("w") as first, logs[1].open("w") as second:
        ranks = [
            subprocess.Popen([*command, rank], stderr=log, cwd=root)
            for rank, log in zip("01", (first, second), strict=True)
        ]
    try:
        assert [each.wait(300) for each in ranks] == [0, 0], "".join(log.read_text() for log in logs)
    finally:
        for each in ranks:
            each.kill()
    assert not [path for path in (tmp_path / "rank1").rglob("*") if path.is_file()]
    failures = [line for line in logs[0].read_text().splitlines() if "monitor could not" in line]
    assert len(failures) == 1 and "Pass model=" in failures[0], failures

    for name, (_, build, keywords) in CASES.items():
        own, given = tmp_path / "rank0" / name, keywords | ({} if keywords is TEXT else {"model": network})
        trained(lambda model: model, build, keywords, ontogeny.Recorder(own / "single").record)
        stored, single = (ontogeny.profile(own / run, **given, progress=False) for run in ("run", "single"))
        assert_same_losses(stored, single, 1e-5)
        if name != "no-function":
            assert_same_losses(ontogeny.load(own / "out"), stored)
