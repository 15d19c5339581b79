import errno

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontogeny import InputError
from ontogeny._runtime.atomic import new_folder, sweep, write_text
from ontogeny._runtime.cache import Cache
from ontogeny._runtime.keys import key_of

values = st.recursive(st.integers() | st.text() | st.binary(), lambda inner: st.lists(inner, max_size=3))


@given(st.lists(values, max_size=3), st.lists(values, max_size=3))
def test_keys_are_equal_only_for_equal_content(first, second):
    assert (key_of(*first) == key_of(*second)) == (first == second)


def test_a_key_covers_shape_type_and_boundaries():
    zeros = np.zeros(4, dtype=np.int32)
    assert len({key_of(zeros), key_of(zeros.reshape(2, 2)), key_of(zeros.view(np.float32))}) == 3
    assert key_of(b"ab", b"c") != key_of(b"a", b"bc")


def test_a_damaged_entry_is_computed_again(tmp_path):
    cache = Cache(tmp_path)
    cache.fetch("kind", "key", lambda: {"x": np.array(1)})
    assert cache.fetch("kind", "key", lambda: {"x": np.array(2)})["x"] == 1
    (entry,) = (tmp_path / "kind").iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert cache.fetch("kind", "key", lambda: {"x": np.array(3)})["x"] == 3


def test_no_run_of_zeroed_bytes_changes_what_an_entry_gives(tmp_path):
    cache, arrays = Cache(tmp_path), {"x": np.arange(1.0, 9.0), "y": np.array(True)}
    cache.put("kind", "key", arrays)
    (entry,) = (tmp_path / "kind").iterdir()
    whole = entry.read_bytes()
    np.testing.assert_equal(cache.get("kind", "key"), arrays)
    for at in range(len(whole)):
        entry.write_bytes((whole[:at] + bytes(4) + whole[at + 4 :])[: len(whole)])
        assert (cache.get("kind", "key") is None) == any(whole[at : at + 4])


def test_a_write_survives_a_sweep_by_another_command(tmp_path, monkeypatch):
    sweeps = iter([tmp_path])
    monkeypatch.setattr("os.fsync", lambda handle: [sweep(folder) for folder in sweeps])
    write_text(tmp_path / "a", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_a_full_disk_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_text(tmp_path / "a", "old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_text(tmp_path / "a", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_interrupted_folder_never_appears(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "step") as staging:
        (staging / "half").write_text("x")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
