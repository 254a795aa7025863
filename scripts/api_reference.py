"""Writes docs/api.md from the docstrings. A test checks that it is current."""

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import voxlens as vx

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
SHARED_ARGUMENTS = {
    "points": "(n, 3) or (n, 2) coordinates, or a `PointCloud`. Non-finite points take no part.",
    "queries": "m more points, in as many dimensions.",
    "cloud": "a `PointCloud`, or points.",
    "splits": "makes the points a [batch](devices.md#batches) of B clouds. B + 1 integers that "
    "rise from 0 to n: cloud b has rows `splits[b]:splits[b + 1]`. The result is that of a loop "
    "over the clouds, joined, with indices into the whole array.",
    "query_splits": "the same for the queries, with as many clouds. By default `splits`.",
    "device": '[where to compute](devices.md#choosing-a-device), such as `"cuda"` or `"host"`. By '
    "default where a dpnp or GPU argument lives, else `VOXLENS_DEVICE`, else the best device.",
}
INTRODUCTION = """\
# API reference

Made from the docstrings by `.venv/bin/python scripts/api_reference.py`. Every example runs as a
test, with `import numpy as np` and `import voxlens as vx`.

## Rules for every call

These arguments mean the same everywhere, and an entry lists one only to add to this:

{arguments}

[Any kind of array](devices.md#arrays) goes in, and results are of the first one's kind; lists and a
`PointCloud` give NumPy arrays. Indices are int32. Distances, normals and other geometry are float32
if all the coordinates are that or narrower floats, and else float64. A method whose entry names no
result returns None.

An entry lists its own errors. Any call may also raise:

- `TypeError` or `ValueError`: an argument has the wrong type, dtype, shape or value. The message
  names it.
- `vx.DeviceError`: the device is absent, or is given float64 and has none.
- `MemoryError`: an allocation failed, or would pass `set_memory_limit`. Every object is as it was.
- `OSError`: a file cannot be read or written.
- `ImportError`: the call needs an [extra](devices.md#installing) that is not installed.
"""
SECTIONS = {
    "Voxels": "voxelize VoxelGrid voxel_downsample voxel_keys VoxelAccumulator",
    "Neighbours": "NeighborIndex knn interpolate triangles furthest_points",
    "Neighbourhoods": "normals features fpfh outliers isolated cluster thin planes",
    "Change": "m3c2",
    "Surveys": "ground height_above_ground terrain surface canopy rasterize Raster read_raster",
    "Tiles": (
        "annotate_tiles rasterize_tiles compare_tiles downsample_tiles convert_tiles map_tiles"
    ),
    "Maps and registration": "register register_global Registration Odometry VoxelMap",
    "Volumes": "from_depth TSDFVolume Mesh",
    "Reductions": "index_add index_reduce",
    "Hash tables": "HashMap HashSet HashStats ProbeStep hash_keys DeviceView get_include",
    "Files": "PointCloud concatenate read read_chunks write info FileInfo sample_scan",
    "Devices and memory": (
        "devices Device DeviceError asarray memory_stats MemoryStats empty_cache set_memory_limit"
    ),
    "PointNet++ operators": "ops",
    "PyTorch": "torch",
    "Stand-ins for other libraries": "compat",
    "Dask": "dask",
    "Widgets": "widgets",
    "Plots": "plot",
}
NOT_CONSTRUCTED = {
    "DeviceView",
    "Registration",
    "FileInfo",
    "VoxelGrid",
    "View",
    "Device",
    "DeviceError",
    "HashStats",
    "MemoryStats",
    "ProbeStep",
}


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def bullets(title: str, entries: Iterable[str]) -> str:
    return "\n".join([f"**{title}**\n", *(re.sub(r"^(\w+):", r"- `\1`:", e) for e in entries)])


def prose(thing: Any) -> Iterator[str]:
    for block in (inspect.getdoc(thing) or "").split("\n\n"):
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif block.startswith("Returns:\n"):
            yield " ".join(["**Returns**", *block.split()[1:]])
        elif re.match(r"\w+:\n", block):
            title, *entries = (" ".join(e.split()) for e in re.split(r"\n {4}(?=\S)", block))
            yield bullets(title.replace("Args", "Arguments").rstrip(":"), entries)
        elif block:
            yield block


def public_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yields a class's documented methods and properties, including those of its voxlens bases."""
    for owner in cls.__mro__:
        if not owner.__module__.startswith("voxlens"):
            continue
        for name, member in vars(owner).items():
            routine = inspect.isfunction(member) or isinstance(member, classmethod | property)
            if routine and not name.startswith("_") and member.__doc__:
                yield name, member


def members(cls: type, documented: set[Any]) -> Iterator[str]:
    shared, brief, sections = [], [], []
    for name, member in public_members(cls):
        blocks, is_property = list(prose(getattr(cls, name))), isinstance(member, property)
        if member in documented:
            shared.append(f"`{name}`")
        elif is_property and ">>>" not in member.__doc__:
            brief.append(" ".join([f"{name}:", *" ".join(blocks).split()]))
        else:
            call = "" if is_property else signature(getattr(cls, name))
            sections += [f"#### `{cls.__name__}.{name}{call}`", *blocks]
        documented.add(member)
    if brief:
        yield bullets("Properties", brief)
    yield from sections
    if shared:
        yield f"As above: {', '.join(shared)}."


def stand_ins(name: str, module: Any) -> Iterator[str]:
    """Lists a compat module's functions. The library that it replaces documents their arguments."""
    yield f"### `vx.{name}`"
    yield from prose(module)
    functions = {inner: getattr(module, inner) for inner in module.__all__}
    yield "\n".join(
        f"- `{inner}{signature(function)}` {' '.join((function.__doc__ or '').split())}".strip()
        for inner, function in functions.items()
    )


def entry(name: str, thing: Any, documented: set[Any]) -> Iterator[str]:
    if not inspect.ismodule(thing):
        call = "" if name.rpartition(".")[2] in NOT_CONSTRUCTED else signature(thing)
        yield f"### `vx.{name}{call}`"
        yield from prose(thing)
        if inspect.isclass(thing):
            yield from members(thing, documented)
    elif name.startswith("compat."):
        yield from stand_ins(name, thing)
    else:
        yield from prose(thing)
        for inner in thing.__all__:
            yield from entry(f"{name}.{inner}", getattr(thing, inner), documented)


def page() -> str:
    arguments = "\n".join(f"- `{name}`: {text}" for name, text in SHARED_ARGUMENTS.items())
    blocks, documented = [INTRODUCTION.format(arguments=arguments).strip()], set()
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            blocks.extend(entry(name, getattr(vx, name), documented))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
