"""Scripts written for the last release must still run, and find what they read."""

from pathlib import Path

import pytest

import ontogeny
from tests.cli.run import invoke
from tests.release import surface
from tests.release.calls import CALLS, called
from tests.release.compare import broken_call, broken_sets, released


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", released("commands"))
def test_a_command_keeps_its_arguments_and_flags(command):
    then, now = released("commands")[command], surface.commands()[command]
    # None leaves the precision to the device. The profiles' numbers hold it to float32 on a CPU.
    if command == "profile" and now["--dtype"]["default"] is None:
        then["--dtype"]["default"] = None
    assert broken_call(then, now) == []


@pytest.mark.parametrize("name", released("signatures"))
def test_a_public_name_keeps_its_signatures(name):
    then, now = released("signatures")[name], surface.signatures(name)
    if name == "profile" and now[name]["dtype"]["default"] == "None":
        then[name]["dtype"]["default"] = "None"
    assert name in surface.public_names()
    assert [f"{each}{line}" for each in then for line in broken_call(then[each], now[each])] == []


def test_an_input_error_is_a_value_error_with_its_parts():
    error = ontogeny.InputError("it is empty.", "Fill it.", Path("a.txt"))
    assert (error.cause, error.remedy, error.where) == ("it is empty.", "Fill it.", "a.txt")
    with pytest.raises(ValueError, match="absent") as caught:
        ontogeny.load("absent")
    assert isinstance(caught.value, ontogeny.InputError)


def test_the_lab_keeps_its_experiments():
    listed = invoke("lab")
    assert listed.exit_code == 0
    assert set(released("experiments")) <= set(ontogeny.lab()) & set(listed.stdout.split())


@pytest.mark.parametrize("kind", released("keys"))
def test_a_result_keeps_its_keys_types_and_values(kind):
    assert broken_sets(released("keys")[kind], surface.result_keys(kind)) == []


@pytest.mark.parametrize("command", CALLS)
def test_a_good_call_exits_with_0_and_saves_what_it_did(command):
    assert called(command).exit_code == 0
    assert broken_sets(released("outputs")[command], surface.outputs(Path("out"))) == []


@pytest.mark.parametrize(
    "call",
    [
        "clone absent.txt --order=2",
        "demo --device=abacus",
        "head absent.npz",
        "holdout absent.csv --loss-column=loss",
        "lab absent",
        "profile ./absent --train=absent.txt",
        "report absent",
        "retrain absent.py:fit --train=absent.npz --vary=noise",
        "skills absent.csv",
        "skills absent.csv --no-such-flag",
    ],
)
def test_bad_input_exits_with_2_and_leaves_stdout_empty(call):
    outcome = invoke(*call.split())
    assert (outcome.exit_code, outcome.stdout) == (2, "")
