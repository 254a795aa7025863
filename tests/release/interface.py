"""Lists what a program can use of voxlens, and tells what a later listing has broken."""

import argparse
import importlib
import inspect
import json
import re
from unittest import mock

import numpy as np

import voxlens as vx
from voxlens.cli import main

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")
_PROTOCOLS = ("__len__", "__contains__", "__getitem__", "__setitem__", "__delitem__", "__array__")
# The modules that the manual has users import. Of `voxlens.cli`, only the flags count.
MODULES = [
    "voxlens",
    *(f"voxlens.{name}" for name in ("cli", "compat", "dask", "ops", "plot", "torch", "widgets")),
    *(f"voxlens.compat.{name}" for name in ("pointops", "torch_cluster", "torch_scatter")),
]
_MADE_BY_VOXLENS = (
    *("Device", "DeviceView", "FileInfo", "HashStats", "MemoryStats", "ProbeStep"),
    *("Registration", "VoxelGrid"),
)
_FOR_CONTRIBUTORS = ("architecture.md", "streaming-internals.md", "testing.md")


def code_in_user_docs(root):
    """All that the README, the manual and the tutorials of a checkout show as code."""
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    texts = [page.read_text() for page in pages if page.name not in _FOR_CONTRIBUTORS]
    code = []
    for notebook in (root / "notebooks").glob("*.ipynb"):
        for cell in json.loads(notebook.read_text())["cells"]:
            (code if cell["cell_type"] == "code" else texts).append("".join(cell["source"]))
    for text in texts:
        code += re.findall(r"```.*?```|`[^`]+`", text, re.S)
    return "\n".join(code)


def documented(listed, code):
    """The entries of a listing that the docs show. No other name is promised."""
    words = set(re.findall(r"\w+", code)) | set(re.findall(r"-[-\w]+", code))

    def is_shown(name):
        if name.startswith("voxlens "):  # a command's flag or argument
            return " argument " in name or name.split()[-1] in words
        member = name.rpartition(".")[2]
        return member in words or member in _PROTOCOLS

    return {name: entry for name, entry in listed.items() if is_shown(name)}


def listing(module_name):
    """By dotted name: each thing in the module, and each member of its classes."""
    if module_name == "voxlens.cli":
        return _flags()
    module, listed = importlib.import_module(module_name), {}
    for name in module.__all__:
        thing = getattr(module, name)
        listed[name] = _described(thing)
        if inspect.isclass(thing):
            listed |= _members(name, thing)
    for name, example in _examples(module_name).items():
        listed |= _members(name, type(example))
        fields = set(vars(example)) - set(dir(type(example)))
        listed |= {f"{name}.{field}": {} for field in sorted(fields) if field[0] != "_"}
        if name == "Dashboard":
            listed |= _tabs(example)
    return listed


def _tabs(dashboard):
    """Of the tabs that are no widget of their own, users have the state and no method."""
    listed = {}
    for name in ("analysis", "sizes"):
        tab = getattr(dashboard, name)
        for member in _members(name, type(tab)):
            state = member.partition(".")[2]
            if tab.has_trait(state) or state in ("summary", "values", "trials", "advised"):
                listed[f"Dashboard.{member}"] = {}
    return listed


def _is_ours(thing):
    return callable(thing) and getattr(thing, "__module__", "").startswith("voxlens")


def _examples(module_name):
    """Some attributes exist only on an instance."""
    points = np.arange(30.0).reshape(10, 3)
    if module_name == "voxlens.widgets":
        return {"Dashboard": vx.explore(points)}
    if module_name != "voxlens":
        return {}
    grid = vx.voxelize(points, 5)
    examples = [
        grid,
        grid.table.stats(),
        grid.device,
        vx.memory_stats(),
        vx.PointCloud(points),
        vx.NeighborIndex(points),
        vx.rasterize(points, 5),
        vx.register(points, points, max_distance=1),
    ]
    return {type(example).__name__: example for example in examples}


def _members(name, cls):
    names = {member for owner in cls.__mro__ if _is_ours(owner) for member in vars(owner)}
    names |= set(getattr(cls, "__dataclass_fields__", ()))
    return {
        f"{name}.{member}": _described(getattr(cls, member, None), member not in _PROTOCOLS)
        for member in sorted(names)
        if not member.startswith("_") or member in _PROTOCOLS
    }


def _described(thing, with_parameters=True):
    if isinstance(thing, property):
        return {"read only": thing.fset is None}
    if not (_is_ours(thing) and with_parameters):
        return {}
    if inspect.isclass(thing):
        if issubclass(thing, Exception) or thing.__name__ in _MADE_BY_VOXLENS:
            return {}
        thing = thing.__new__ if issubclass(thing, tuple) else thing.__init__
    return {
        "parameters": [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(thing).parameters.values()
            if p.name not in ("self", "_cls")
        ]
    }


def _flags(*command):
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        main([*command, "--help"])
    listed, position = {}, 0
    for action in print_help.call_args.args[0]._actions:
        position += not action.option_strings
        spellings = action.option_strings or [f"argument {position}"]
        for flag in spellings:
            listed[" ".join(["voxlens", *command, flag])] = {
                "takes": action.nargs,
                "default": repr(action.default),
                "required": action.required and flag == spellings[0],
                "choices": list(action.choices or ()),
            }
        if isinstance(action.choices, dict):
            for name in action.choices:
                listed |= _flags(name)
    return listed


def broken(old, new):
    """What a program written against `old` would trip over in `new`."""
    faults = [f"{name} is gone" for name in old if name not in new]
    for name, now in new.items():
        if name in old:
            faults += [f"{name}: {fault}" for fault in _changes(old[name], now)]
        elif now.get("required") and any(n.startswith(name.partition(" -")[0]) for n in old):
            faults.append(f"{name} is new and required")
    return faults


def _changes(old, new):
    if "parameters" in old:
        yield from _parameter_changes(old["parameters"], new.get("parameters", []))
    elif "parameters" in new:
        yield "has become a function"
    for demand in ("read only", "required"):
        if new.get(demand) and not old.get(demand):
            yield f"has become {demand}"
    for fact in ("takes", "default"):
        if old.get(fact) != new.get(fact):
            yield f"{fact} was {old.get(fact)}, and is {new.get(fact)}"
    if new.get("choices") and not set(old["choices"] or [None]) <= set(new["choices"]):
        yield "has fewer choices"


def _parameter_changes(old, new):
    present = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in present:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = present.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} has become {new_kind}"
        elif kind in _POSITIONAL and new_place != place:
            yield f"{name} has moved"
        if default not in (None, new_default):
            yield f"{name} had the default {default}, and has {new_default}"
    for name, (_, kind, default) in present.items():
        if default is None and not kind.startswith("VAR"):
            yield f"{name} is new and required"
