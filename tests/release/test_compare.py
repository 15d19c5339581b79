from typing import Literal

import pytest
from pydantic import create_model

from tests.release.compare import broken, broken_call, broken_sets
from tests.release.surface import key_paths, parameters


@pytest.mark.parametrize(
    ("run", "passes"),
    [
        ({"loss": [2.0001, 1.0], "step": 1, "new": 0}, True),
        ({"loss": [2.001, 1.0], "step": 1}, False),
        ({"loss": [2.0, None], "step": 1}, False),
        ({"loss": [2.0], "step": 1}, False),
        ({"loss": [2.0, 1.0], "step": True}, False),
        ({"loss": [2.0, 1.0]}, False),
    ],
)
def test_numbers_may_only_be_added(run, passes):
    assert (broken({"run": {"loss": [2.0, 1.0], "step": 1}}, {"run": run}) == []) is passes


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (lambda a, b, *, new=1, seed=0: 0, True),
        (lambda a, b, *, new, seed=0: 0, False),
        (lambda b, a, *, seed=0: 0, False),
        (lambda a, *, b, seed=0: 0, False),
        (lambda a, b, *, seed=1: 0, False),
        (lambda a, b: 0, False),
    ],
)
def test_only_optional_parameters_may_be_added(function, passes):
    assert (broken_call(parameters(lambda a, b, *, seed=0: 0), parameters(function)) == []) is passes


@pytest.mark.parametrize(
    ("fields", "passes"),
    [
        ({"status": Literal["a", "b", "c"], "step": int, "new": str}, True),
        ({"status": Literal["a"], "step": int}, False),
        ({"status": Literal["a", "b"], "step": str}, False),
        ({"status": Literal["a", "b"]}, False),
    ],
)
def test_nested_keys_and_values_may_only_be_added_whatever_the_class_is_called(fields, passes):
    def keys(name, **fields):
        return key_paths(create_model("Top", runs=list[create_model(name, **fields)]).model_json_schema())

    then = keys("Old", status=Literal["a", "b"], step=int)
    assert (broken_sets(then, keys("New", **fields)) == []) is passes
