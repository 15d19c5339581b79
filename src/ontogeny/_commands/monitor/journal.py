"""What was measured at each step, kept so that a resumed run continues its report."""

import itertools
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ontogeny._errors import file_errors
from ontogeny._profiler.live import LiveProfiler, Observation
from ontogeny._profiler.scoring import Failure
from ontogeny._runtime.atomic import REMEDY, make_folder, write_bytes
from ontogeny._runtime.cache import pack_text, unpack_text
from ontogeny._runtime.encodings import as_npz
from ontogeny._runtime.keys import key_of

Problems = set[tuple[str, str]]
"""Codes of the diagnosis, each with its subject."""


class Journal:
    """A file for each step. Unlike the cache it cannot be made again, so no change of code outdates it.

    The first round is stored by its names, since a key changes with the script that defines a probe.
    """

    def __init__(self, folder: Path, profiler: LiveProfiler) -> None:
        self.folder, splits = folder, profiler.splits
        self._keys = {f"{asker}:{each.name}": key_of(each.measurement) for asker, each in profiler.requests}
        options = [plan.options.model_dump() for plan in profiler.plans.values()]
        self._setting = key_of(
            splits.task.name, splits.hashes, splits.resolved, profiler.watchlist.sets, options
        )

    def steps(self) -> list[int]:
        return sorted(int(file.stem) for file in self.folder.glob("*.npz") if file.stem.isdecimal())

    def write(self, observation: Observation, warned: Problems) -> None:
        names = {key: name for name, key in reversed(self._keys.items())}
        arrays = {
            json.dumps([names.get(key, key), name]): array
            for key, each in observation.measured.items()
            for name, array in each.items()
        }
        about = {"setting": self._setting, "failure": observation.failure, "warned": sorted(warned)}
        header = pack_text(json.dumps(about | {"format": 1, "arrays": list(arrays)}))
        numbered = {str(number): array for number, array in enumerate(arrays.values())}
        write_bytes(self._path(observation.step), as_npz({"about": header, **numbered}))

    def read(self) -> Iterator[tuple[Observation, Problems]]:
        """Those that are whole and were measured in the same way, with what had been warned of by then."""
        for step in self.steps():
            try:
                with np.load(self._path(step)) as stored:
                    about, found = json.loads(unpack_text(stored["about"])), Observation(step)
                    for number, (label, name) in enumerate(map(json.loads, about["arrays"])):
                        arrays = found.measured.setdefault(self._keys.get(label, label), {})
                        arrays[name] = stored[str(number)]
            except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
                continue
            found.failure = about["failure"] and Failure(*about["failure"])
            is_complete = found.failure or found.measured.keys() >= set(self._keys.values())
            if about["setting"] == self._setting and is_complete:
                yield found, set(map(tuple, about["warned"]))

    def set_aside(self, steps: list[int]) -> Path:
        """Into a new folder, the latest first, so that a kill leaves a run without gaps."""
        folders = (self.folder / f"abandoned-{number}" for number in itertools.count(1))
        make_folder(folder := next(each for each in folders if not each.exists()))
        with file_errors(folder, "write here", REMEDY):
            for step in reversed(steps):
                self._path(step).replace(folder / self._path(step).name)
        return folder

    def _path(self, step: int) -> Path:
        return self.folder / f"{step:08d}.npz"
