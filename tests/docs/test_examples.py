"""The manual's examples, run page by page on stand-ins, with generators that barely train.

Guides that download nothing are left to test_guides.py, which runs them as they are written.
"""

import ast
import re
import runpy
import shlex
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ontogeny
from ontogeny._cli import app
from tests.docs import guides, stand_ins
from tests.docs.commands_page import COMMANDS
from tests.docs.test_references import PAGES, ROOT, name_of

# They install, need other machines, or time this one.
_NOT_RUN = re.compile(r"make |(\w+=\w+ )?dask |for gpu |python -m ")
# The experiments and the demo are run by tests/lab, and a cluster by tests/runtime.
_ONLY_PARSED = re.compile(r"ontogeny (lab [a-z]|demo)|--cluster|dask_jobqueue|ontogeny\.(lab|demo)\(")
_SLOW_PAGES = ("commands.md", "masked-models.md")


def blocks_of(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.S | re.M)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.write_files(folder)
    ontogeny.holdout([1.0, 2.0, 4.0], out=folder / "ontogeny-out" / "demo")
    return folder


@pytest.fixture
def quickly(monkeypatch):
    for module in ("_research.order.measure", "_research.clone.source"):
        monkeypatch.setattr(f"ontogeny.{module}.steps_for", lambda tokens, layout: 4)
    monkeypatch.setattr(
        "ontogeny._research.generators.sampling.Sampling.sweeps_for", lambda sampling, generator: 8
    )
    monkeypatch.setattr("ontogeny._research.generators.contrast._SCOUTING_SWEEPS", 1)
    monkeypatch.setattr("ontogeny._commands.retrain.command.using", lambda workers, cluster: nullcontext())
    monkeypatch.setattr("ontogeny._views.page.encode", lambda figure, kind: b"<svg/>")


def run_line(line, monkeypatch):
    """Run one command, and return whether it was an export that had nothing to write."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "python":
        script, *arguments = arguments
        if "import trl" in (ROOT / script).read_text():
            pytest.importorskip("trl")
        if "--steps" in (ROOT / script).read_text():
            shutil.rmtree(arguments[1], ignore_errors=True)
            arguments += ["--steps", "2"]
        if "--epochs" in (ROOT / script).read_text():
            arguments += ["--epochs", "3"]
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(ROOT / script), run_name="__main__")
    elif _ONLY_PARSED.search(line):
        given = COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:]).params
        assert arguments[0] != "lab" or given["name"] in ontogeny.lab()
    else:
        assert program == "ontogeny", line
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        # The stand-ins are untrained, so there is nothing to export, and they do not beat the baseline.
        may_fail = "--export" in line or "--fail-on" in line
        assert result.exit_code == 3 * (may_fail and "Failed on: " in result.stderr), (
            f"{line}\n{result.stderr}"
        )
        return "--export" in line and result.exit_code == 3
    return False


def on_stand_ins(page):
    return blocks_of(page) and (page not in guides.GUIDES or guides.downloads(page))


def marked(page):
    return pytest.param(page, marks=[pytest.mark.long] * (page.name in _SLOW_PAGES))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("page", list(map(marked, filter(on_stand_ins, PAGES))), ids=name_of)
def test_a_pages_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, block in blocks_of(page):
        if language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                if not _NOT_RUN.match(line) and run_line(line, monkeypatch):
                    return  # The rest of the page uses the export, so only `make guides` can run it.
        elif file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        elif _ONLY_PARSED.search(block):
            ast.parse(block)
        else:
            names = names or stand_ins.objects(Path.cwd())
            exec(compile(block, page.name, "exec"), names)
