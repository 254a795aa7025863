"""Joining clouds, and what they must have in common for that.

A schema is a cloud without rows: it has the attributes' names and dtypes, the CRS and the metadata.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from voxlens.cloud._cloud import PointCloud
from voxlens.cloud._crs import crs_name, same_crs
from voxlens.cloud._intensities import have_limits, on_other_scales, on_scale_of
from voxlens.cloud._missing import no_data_of
from voxlens.cloud._motions import poses_in
from voxlens.runtime import describe, opaque_to_pytorch

_STANDARD_GPS_TIME_BIT = 1


def checked_cloud(cloud: Any) -> PointCloud:
    """The cloud built anew, which checks attributes that were put straight into its dictionary."""
    if not isinstance(cloud, PointCloud):
        return PointCloud(cloud)
    cloud = PointCloud(cloud.points, cloud.attributes, cloud.crs, metadata=cloud.metadata)
    for name, values in cloud.attributes.items():
        if values.dtype.kind == "T":  # its strings lie outside the array
            cloud[name] = np.array(values.tolist(), str).reshape(values.shape)
        elif values.dtype.kind in "fc":
            describe(values, name)  # refuses what the kernels cannot take
    return cloud


def schema_of(cloud: PointCloud) -> PointCloud:
    """The cloud without its rows. An empty slice would do, but would keep the arrays alive."""
    return cloud[np.empty(0, np.intp)]


@opaque_to_pytorch
def concatenate(clouds: Iterable[Any]) -> PointCloud:
    """Join clouds.

    Args:
        clouds: an iterable of `PointCloud`s, or of arrays of points.

    Returns:
        a `PointCloud` of all their rows, with the first one's metadata and the finest LAS scales.
        float32 points or attributes that meet float64 ones become float64. Intensities from E57
        files are brought to the first one's scale.

    Raises:
        ValueError: there are none, or one has another CRS, other attributes or other dtypes
            of them.

    >>> vx.concatenate([vx.PointCloud([[0, 0, 1]]), vx.PointCloud([[5, 0, 2]])])["z"]
    array([1., 2.])
    """
    checked = agreeing(clouds)
    if not isinstance(clouds, list | tuple):  # a generator may refill its arrays for the next cloud
        checked = ((copy.deepcopy(cloud), schema) for cloud, schema in checked)
    parts, schemas = zip(*checked, strict=True)
    return concatenated([schemas[-1], *parts])


def agreeing(clouds: Iterable[Any]) -> Iterator[tuple[PointCloud, PointCloud]]:
    """Checks each cloud against those before it, and yields it with their common schema."""
    if not isinstance(clouds, Iterable):
        raise TypeError(f"clouds is a {type(clouds).__name__}; expected a list of clouds")
    schema = None
    for number, cloud in enumerate(map(checked_cloud, clouds)):
        known = schema_of(cloud) if schema is None else schema
        schema = common_schema(known, cloud, f"cloud {number}", "cloud 0")
        yield on_scale_of(schema, cloud), schema
    if schema is None:
        raise ValueError("there are no clouds; expected at least one")


def concatenated(clouds: Sequence[PointCloud]) -> PointCloud:
    """As `concatenate` but without checks, for clouds that are known to have one schema."""
    first = clouds[0]
    points = np.concatenate([cloud.points for cloud in clouds])
    attributes = {name: np.concatenate([c[name] for c in clouds]) for name in first.attributes}
    return PointCloud(points, attributes, first.crs, metadata=first.metadata)


def common_schema(known: PointCloud, new: PointCloud, subject: str, earlier: str) -> PointCloud:
    """The schema of both, or a `ValueError` that names every difference."""
    if differences := _differences(known, new):
        raise ValueError(f"{subject} differs from {earlier}: {'; '.join(differences)}")
    wide = widened(known, new)
    metadata = _common_metadata(known.metadata, new.metadata)
    schema = PointCloud(wide.points, wide.attributes, known.crs, metadata=metadata)
    if have_limits(known, new) and not _is_joined_as_it_is(known, new):
        schema.attributes["intensity"] = known["intensity"].astype(np.float64)
    return schema


def widened(cloud: PointCloud, schema: PointCloud) -> PointCloud:
    """The cloud with float64 wherever the schema has it. It is copied only if need be."""
    narrow = [
        name
        for name, values in cloud.attributes.items()
        if _is_narrower(values, schema.attributes.get(name, values))
    ]
    if not narrow and not _is_narrower(cloud.points, schema.points):
        return cloud
    points = cloud.points.astype(np.result_type(cloud.points, schema.points), copy=False)
    attributes = cloud.attributes | {name: cloud[name].astype(np.float64) for name in narrow}
    return PointCloud(points, attributes, cloud.crs, metadata=cloud.metadata)


def _is_joined_as_it_is(known: PointCloud, new: PointCloud) -> bool:
    """Whether intensities share their limits and dtype. Otherwise they are joined as float64."""
    return not on_other_scales(known, new) and known["intensity"].dtype == new["intensity"].dtype


def _is_narrower(first: np.ndarray, second: np.ndarray) -> bool:
    return (first.dtype.char, second.dtype.char, first.shape[1:]) == ("f", "d", second.shape[1:])


def _common_metadata(known: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    metadata = dict(known or new)
    if "scales" in known and "scales" in new:
        scales, others = known["scales"], new["scales"]
        if (finer := np.abs(others) < np.abs(scales)).any():  # or LAS would round the new points
            metadata["scales"] = np.where(finer, others, scales).tolist()
    if poses_in(metadata) is not None:
        ours, theirs = poses_in(known), poses_in(new)
        if ours is None or theirs is None or not np.array_equal(ours, theirs):
            del metadata["poses"]  # each file numbers its scans from 0
    return metadata


def _differences(known: PointCloud, new: PointCloud) -> list[str]:
    found = []
    if not same_crs(known.crs, new.crs):
        ours, theirs = (repr(crs_name(c.crs)) if c.crs else "none" for c in (known, new))
        other = f"{theirs}, not {ours}" if ours != theirs else f"another definition of {ours}"
        found.append(f"its CRS is {other}")
    if (dims := new.points.shape[1]) != known.points.shape[1]:
        found.append(f"its points are {dims}-D, not {known.points.shape[1]}-D")
    found += attribute_differences(known, new).values()
    return found


def attribute_differences(known: PointCloud, new: PointCloud) -> dict[str, str]:
    lacking = [name for name in known.attributes if name not in new.attributes]
    found = {name: f"it lacks the attribute {name!r}" for name in lacking}
    for name, values in new.attributes.items():
        if name not in known.attributes:
            found[name] = f"it has the extra attribute {name!r}"
        elif not _can_join(name, known, new):
            theirs, ours = _type_name(values), _type_name(known[name])
            found[name] = f"its {name!r} is {theirs}, not {ours}"
        elif (theirs := _no_data_name(new, name)) != (ours := _no_data_name(known, name)):
            found[name] = f"the no-data of its {name!r} is {theirs}, not {ours}"
    if (our_clock := _clock(known)) and (their_clock := _clock(new)) and our_clock != their_clock:
        found.setdefault("gps_time", f"its 'gps_time' is {their_clock}, not {our_clock}")
    return found


def _can_join(name: str, known: PointCloud, new: PointCloud) -> bool:
    ours, theirs = known[name], new[name]
    if name == "intensity" and ours.ndim == theirs.ndim == 1 and have_limits(known, new):
        return True  # the limits say what the values mean, whatever their dtypes
    if _is_narrower(ours, theirs) or _is_narrower(theirs, ours):
        return True
    return _type_name(ours) == _type_name(theirs)


def _no_data_name(cloud: PointCloud, name: str) -> str:
    no_data = no_data_of(cloud, name)
    return "undeclared" if no_data is None else str(no_data.tolist())


def _type_name(values: np.ndarray) -> str:
    """A name for the dtype and the row's shape, which ignores byte order and the width of text."""
    name = {"S": "bytes", "U": "text"}.get(values.dtype.kind)
    return f"{name or values.dtype.newbyteorder('=')}{list(values.shape[1:]) or ''}"


def _clock(cloud: PointCloud) -> str | None:
    if "gps_time" not in cloud or "global_encoding" not in cloud.metadata:
        return None
    if not cloud.metadata["global_encoding"] & _STANDARD_GPS_TIME_BIT:
        return "GPS week time"
    offset = cloud.metadata.get("gps_time_offset")
    return f"standard GPS time{f' with offset {offset}' if offset else ''}"
