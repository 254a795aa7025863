"""From the columns that a file stores to a cloud's points and attributes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

TRIPLES = {
    "colors": [
        ("red", "green", "blue"),
        ("r", "g", "b"),
        ("diffuse_red", "diffuse_green", "diffuse_blue"),
        ("rf", "gf", "bf"),  # CloudCompare's colours from 0 to 1
    ],
    "normals": [
        ("nx", "ny", "nz"),
        ("normal_x", "normal_y", "normal_z"),
        ("normalx", "normaly", "normalz"),
        ("normal x", "normal y", "normal z"),
    ],
}
# laspy's name for each standard LAS field, with other words that PDAL, CloudCompare, lidR or
# laspy 1 have for it. docs/formats.md prints this.
LAS_FIELDS = {
    "intensity": (),
    "return_number": ("return_num",),
    "number_of_returns": ("num_returns",),
    "scan_direction_flag": ("scan_direction", "scan_dir_flag"),
    "edge_of_flight_line": ("flightline_edge", "edge_flight_line"),
    "classification": (),
    "synthetic": ("synthetic_flag",),
    "key_point": ("keypoint_flag",),
    "withheld": ("withheld_flag",),
    "overlap": ("overlap_flag",),
    "scanner_channel": ("scan_channel",),
    "scan_angle_rank": (),
    "scan_angle": (),
    "user_data": (),
    "point_source_id": ("pt_src_id",),
    "gps_time": (),
    "nir": ("infrared", "near_infrared"),
    **dict.fromkeys(["wavepacket_index", "wavepacket_offset", "wavepacket_size"], ()),
    **dict.fromkeys(["return_point_wave_location", "x_t", "y_t", "z_t"], ()),
}
# The name of a column that only takes up room.
PADDING = "_"

_ELEMENT = re.compile(r"(.+)\[0\]")
_SEPARATORS = re.compile(r"[\s_.\-]")
_FIELD_OF = {
    _SEPARATORS.sub("", words): field
    for field, others in LAS_FIELDS.items()
    for words in (field, *others)
}


class Target(NamedTuple):
    """One array of the cloud: the stored columns that make it, and the shape of a row."""

    name: str
    sources: tuple[int, ...]
    dtype: np.dtype
    shape: tuple[int, ...]


def normalise(name: str) -> str:
    return name.strip().lower()


def las_field(name: str) -> str | None:
    """The standard field that a name spells. In PLY, CloudCompare puts `scalar_` before it."""
    field = _FIELD_OF.get(_SEPARATORS.sub("", name.lower()).removeprefix("scalar"))
    # laspy's scan_angle counts steps of 0.006 degrees. Other programs' is in degrees.
    if field == "scan_angle" and name.strip() not in ("scan_angle", "SCAN_ANGLE"):
        return "scan_angle_rank"
    return field


def respelled(names: Iterable[str]) -> dict[str, str]:
    """Maps names that spell a LAS field to laspy's name. Only the closest spelling gets a field."""
    fields = {name: field for name in names if (field := las_field(name))}
    chosen: dict[str, str] = {}
    for name in sorted(fields, key=lambda n: (n != fields[n], normalise(n) != fields[n])):
        chosen.setdefault(fields[name], name)
    return {name: field for field, name in chosen.items()}


def unclashed(name: str, taken: set[str]) -> str:
    """Adds `name` to `taken` and returns it, with `extra_` before it if it was taken already."""
    while name in taken:
        name = f"extra_{name}"
    taken.add(name)
    return name


def plan(
    names: Sequence[str], dtypes: Sequence[np.dtype], needs_z: bool = True, *, respell: bool = True
) -> list[Target]:
    """The arrays that these columns make: the points, then the attributes in the file's order."""
    known = respelled(names) if respell else {}
    names = [known.get(n) or normalise(n) or f"column_{i + 1}" for i, n in enumerate(names)]
    if not set("xyz" if needs_z else "xy") <= set(names):
        shown = str([name[:40] for name in names[:20]])
        if len(names) > 20:
            shown += " and more"
        raise ValueError(f"the columns are {shown}; expected x, y and z among them")
    axes = tuple(names.index(axis) for axis in "xyz" if axis in names)
    for i in axes:
        if dtypes[i].kind not in "iuf":
            raise ValueError(f"coordinate {names[i]!r} is {dtypes[i]}; expected one number")
    single = all(dtypes[i].char == "f" for i in axes)
    points = Target("points", axes, np.dtype(np.float32 if single else np.float64), (len(axes),))

    free = {i: name for i, name in enumerate(names) if i not in axes and name != PADDING}
    groups = _take_groups(free, dtypes)
    taken = {"x", "y", "z"}
    targets = [group._replace(name=unclashed(group.name, taken)) for group in groups]
    for i, name in free.items():
        if name in TRIPLES and dtypes[i].shape != (3,):
            taken.add(name)
        dtype = dtypes[i].base
        dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
        targets.append(Target(unclashed(name, taken), (i,), dtype, dtypes[i].shape))
    return [points, *sorted(targets, key=lambda target: target.sources)]


def _take_groups(free: dict[int, str], dtypes: Sequence[np.dtype]) -> list[Target]:
    """Remove from `free` the columns that belong together: triples, and `name[0]`, `name[1]`..."""
    numbers = {name: i for i, name in reversed(free.items()) if dtypes[i].kind in "biuf"}
    members: list[tuple[str, Sequence[str]]] = []
    for group, spellings in TRIPLES.items():
        found = [triple for triple in spellings if all(name in numbers for name in triple)]
        members += [(group, triple) for triple in found[:1]]
    for name in numbers:
        if match := _ELEMENT.fullmatch(name):
            parts = [name]
            while (part := f"{match[1]}[{len(parts)}]") in numbers:
                parts.append(part)
            members.append((match[1], parts))

    groups = []
    for group, columns in members:
        sources = tuple(numbers[name] for name in columns)
        stored = {dtypes[i].newbyteorder("=") for i in sources}
        dtype = np.result_type(*stored)
        if group == "colors" and stored == {np.dtype("u1"), np.dtype("i1")}:
            dtype = np.dtype("u1")  # a channel declared as a signed byte is still 0 to 255
        groups.append(Target(group, sources, dtype, (len(sources),)))
        for i in sources:
            del free[i]
    return groups


def numbered(known: Sequence[str], width: int) -> list[str]:
    """Names for a file without a header: the `known` ones, and then `column_4` and so on."""
    return [*known, *(f"column_{i + 1}" for i in range(len(known), width))]
