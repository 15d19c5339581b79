"""Writes the files under expected/: `python -m tests.release.record`.

Run it only on a release, after the tests of the previous release have passed. Between releases a
failure means that something users rely on has changed, and recording again would hide it.
"""

import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import ontogeny
from tests.release import surface
from tests.release.calls import CALLS, called
from tests.release.compare import EXPECTED
from tests.release.profiles import PROFILES, SAVED, numbers, profiled


def _laid_out(value, depth=0):
    """JSON with a line for each small record, so that a difference can be read."""
    line = json.dumps(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return f"[{_laid_out(value[0], depth)}]"
    if not isinstance(value, dict) or len(line) < 160:
        return line
    indent = " " * depth
    lines = (f"{indent} {json.dumps(key)}: {_laid_out(each, depth + 1)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main():
    files = {
        "commands": surface.commands(),
        "experiments": sorted(ontogeny.lab()),
        "signatures": {name: surface.signatures(name) for name in surface.public_names()},
        "keys": {kind: surface.result_keys(kind) for kind in surface.RESULTS},
        "outputs": {},
    }
    for command in CALLS:
        with TemporaryDirectory() as folder, chdir(folder):
            outcome = called(command)
            assert outcome.exit_code == 0, outcome.stderr
            files["outputs"][command] = surface.outputs(Path("out"))
    for name in PROFILES:
        with TemporaryDirectory() as folder:
            report = profiled(name, Path(folder))
            files[f"profile-{name}"] = numbers(report)
            if name in SAVED:
                report.save(Path(folder, "out"))
                files["outputs"][name] = surface.outputs(Path(folder, "out"))
    for name, content in files.items():
        (EXPECTED / f"{name}.json").write_text(_laid_out(content) + "\n")


if __name__ == "__main__":
    main()
