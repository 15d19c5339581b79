"""The public surface as plain data, read without the name of any private module or class."""

import inspect
import json
from collections import defaultdict
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import polars as pl
import typer

import ontogeny
from ontogeny._cli import app

_SAVED = Path(__file__).parents[1] / "formats" / "result-1"
RESULTS = {
    "profile": _SAVED / "profile.json",
    "clone": _SAVED / "clone.json",
    "lab": _SAVED / "lab.json",
    **{name: _SAVED / name for name in ("holdout", "head", "retrain", "skills")},
}
_DUNDERS = ("__eq__", "_repr_html_")


def commands():
    root = typer.main.get_command(app)
    return {name: _flags(command) for name, command in {"ontogeny": root, **root.commands}.items()}


def _flags(command):
    found, arguments, hints = {}, 0, get_type_hints(command.callback)
    for each in command.params:
        names = each.opts + each.secondary_opts
        if each.param_type_name == "argument":
            arguments += 1
            names = [f"argument {arguments}"]
        facts = {"takes": "nothing" if getattr(each, "is_flag", False) else _value_kind(hints[each.name])}
        facts["repeats"] = each.multiple or each.nargs == -1
        facts |= {"required": True} if each.required else {"default": each.default}
        found |= dict.fromkeys(names, facts)
    return found


def _value_kind(hint):
    """Read from the annotation, since typer's own description of a type differs between its versions."""
    while get_args(hint):
        hint = get_args(hint)[0]
    return {int: "integer", float: "number"}.get(hint, "text")


def public_names():
    callbacks = [f"callbacks.{name}" for name in ontogeny.callbacks.__all__]
    return [*ontogeny.__all__, *callbacks]


def signatures(name):
    """Of a function, or of a class and the methods that it has from this package."""
    module, _, last = name.rpartition(".")
    thing = getattr(ontogeny.callbacks if module else ontogeny, last)
    if not inspect.isclass(thing):
        return {name: parameters(thing)}
    return {
        f"{name}.{method}": parameters(function)
        for method, function in inspect.getmembers(thing, inspect.isfunction)
        if function.__module__.startswith("ontogeny")
        and (not method.startswith("_") or method in _DUNDERS or (method == "__init__" and name != "Report"))
    }


def parameters(function):
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        facts = found[each.name] = {"kind": each.kind.name.lower()}
        if each.kind < each.KEYWORD_ONLY:
            facts["position"] = position
        if each.default is not each.empty:
            facts["default"] = repr(each.default)
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts["required"] = True
    return found


def result_keys(kind):
    return key_paths(type(ontogeny.load(RESULTS[kind])._result).model_json_schema())


def key_paths(schema):
    """Each key's path, with its JSON types and, after `=`, its enumerated values."""
    found = defaultdict(set)

    def visit(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for option in node.get("anyOf", []) + node.get("oneOf", []):
            visit(option, path)
        found[path].update([node["type"]] if "type" in node else [])
        found[path].update(
            f"={value}" for value in node.get("enum", [node["const"]] if "const" in node else [])
        )
        for key, child in node.get("properties", {}).items():
            visit(child, f"{path}.{key}".lstrip("."))
        for index, child in enumerate(node.get("prefixItems", [])):
            visit(child, f"{path}[{index}]")
        for keyword, suffix in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(node.get(keyword), dict):
                visit(node[keyword], path + suffix)

    visit(schema, "")
    return {path: " ".join(sorted(words)) for path, words in found.items() if path}


def outputs(folder):
    """The files of a saved result with their columns or arrays, and the names that no schema lists."""
    report = ontogeny.load(folder)
    provenance = json.loads((folder / "report.json").read_text())["provenance"]
    found = {f"provenance.{key}": provenance[key] for key in ("settings", "hashes", "versions")}
    found["scalars"] = {name for _, name, _ in report.scalars()}
    found["files"] = report.files
    found["figures"] = [path.name for path in folder.glob("figures/*")]
    found |= {path.name: _columns(path) for path in folder.iterdir() if path.is_file() and path.suffix}
    return {key: " ".join(sorted(name.replace(" ", "_") for name in found[key])) for key in sorted(found)}


def _columns(path):
    if path.suffix == ".parquet":
        return [f"{name}:{kind}" for name, kind in pl.read_parquet_schema(path).items()]
    if path.suffix == ".npz":
        return [f"{name}:{array.dtype.kind}{array.ndim}" for name, array in dict(np.load(path)).items()]
    return []
