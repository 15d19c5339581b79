import inspect
import re

import pytest

import ontogeny
from ontogeny import callbacks

PUBLIC = [(module, name) for module in (ontogeny, callbacks) for name in module.__all__]


@pytest.mark.parametrize(("module", "name"), PUBLIC, ids=[name for _, name in PUBLIC])
def test_every_argument_has_a_line_under_args(module, name):
    public = getattr(module, name)
    section = inspect.getdoc(public).partition("\nArgs:\n")[2].partition("\n\n")[0]
    heads = re.findall(r"^    ([\w*][\w*, ]*): \S", section, flags=re.MULTILINE)
    documented = [each.lstrip("*") for head in heads for each in head.split(", ")]
    assert sorted(documented) == sorted(inspect.signature(public).parameters)
