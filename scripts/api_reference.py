"""Writes docs/api.md from the docstrings. A test checks that it is current."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import voxlens as vx

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

Made from the docstrings by `.venv/bin/python scripts/api_reference.py`. Every example runs as a
test, with `import numpy as np` and `import voxlens as vx`. [Devices and arrays](devices.md) has
the rules that hold for every function.
"""
SECTIONS = {
    "Voxels": "voxelize VoxelGrid voxel_downsample voxel_keys VoxelAccumulator",
    "Neighbours": "NeighborIndex knn interpolate furthest_points",
    "Neighbourhoods": "normals features outliers cluster thin",
    "Surveys": "ground height_above_ground terrain rasterize Raster map_tiles",
    "Maps and registration": "VoxelMap register Registration",
    "Reductions": "index_add index_reduce",
    "Hash tables": "HashMap HashSet HashStats ProbeStep hash_keys DeviceView get_include",
    "Files": "PointCloud concatenate read read_chunks write info FileInfo sample_scan",
    "Devices and memory": (
        "devices Device DeviceError asarray memory_stats MemoryStats empty_cache set_memory_limit"
    ),
    "PointNet++ operators": "ops",
    "PyTorch": "torch",
    "Dask": "dask",
    "Widgets": "widgets",
    "Plots": "plot",
}
NOT_CONSTRUCTED = {
    "DeviceView",
    "Registration",
    "FileInfo",
    "VoxelGrid",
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


def prose(thing: Any) -> Iterator[str]:
    for block in (inspect.getdoc(thing) or "").split("\n\n"):
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif re.match(r"\w+:\n", block):
            entries = re.split(r"\n {4}(?=\S)", block)[1:]
            yield "\n".join(re.sub(r"^(\w+):", r"- `\1`:", " ".join(e.split())) for e in entries)
        elif block:
            yield block


def members(cls: type, documented: set[Any]) -> Iterator[str]:
    shared = []
    for owner in cls.__mro__:
        for name, member in vars(owner).items() if owner.__module__.startswith("voxlens") else ():
            routine = inspect.isfunction(member) or isinstance(member, classmethod)
            if name.startswith("_") or not (routine or isinstance(member, property)):
                continue
            if member in documented:
                shared.append(f"`{name}`")
            elif member.__doc__:
                documented.add(member)
                call = signature(getattr(cls, name)) if routine else ""
                yield f"#### `{cls.__name__}.{name}{call}`"
                yield from prose(getattr(cls, name))
    if shared:
        yield f"As above: {', '.join(shared)}."


def entry(name: str, thing: Any, documented: set[Any]) -> Iterator[str]:
    if inspect.ismodule(thing):
        yield from prose(thing)
        for inner in thing.__all__:
            yield from entry(f"{name}.{inner}", getattr(thing, inner), documented)
        return
    yield f"### `vx.{name}{'' if name in NOT_CONSTRUCTED else signature(thing)}`"
    yield from prose(thing)
    if inspect.isclass(thing):
        yield from members(thing, documented)


def page() -> str:
    blocks, documented = [INTRODUCTION.strip()], set()
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            blocks.extend(entry(name, getattr(vx, name), documented))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
