"""The same run, data and seed must give the numbers that the last release gave."""

import pytest

from tests.release.compare import broken, broken_sets, released
from tests.release.profiles import PROFILES, SAVED, numbers, profiled
from tests.release.surface import outputs


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_keeps_its_numbers_and_files(name, tmp_path):
    report = profiled(name, tmp_path)
    assert broken(released(f"profile-{name}"), numbers(report)) == []
    if name in SAVED:
        report.save(tmp_path / "out")
        assert broken_sets(released("outputs")[name], outputs(tmp_path / "out")) == []
