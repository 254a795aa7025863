"""The metadata of a conversion's output: one header, made from those of all the inputs."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, no_data_of, poses_in
from voxlens.io import describes_crs, format_of
from voxlens.runtime import counted, users_stacklevel
from voxlens.tiles._reading import naming
from voxlens.tiles.convert._inputs import Input, Inputs
from voxlens.tiles.convert._lattice import Lattice, common_lattice

# The keys that say how a LAS file stores its points.
_LAYOUT = ("point_format", "scales", "offsets", "extra_dimensions")
# The keys that are merged, or compared when the files are opened. The others are the first file's.
_MERGED = (*_LAYOUT, "version", "gps_time_offset", "poses", "intensity_limits")
_CLOCK_AND_WKT_BITS = 1 | 16  # of the global encoding
# For each field, the point format that lacks it and keeps the rest.
_WITHOUT_FIELD = {"nir": {8: 7}, "colors": {2: 0, 3: 1, 5: 4, 7: 6}, "gps_time": {1: 0, 3: 2}}


class Header(NamedTuple):
    """What is known of the output before any point is read.

    Attributes:
        suffix: the extension of its format.
        metadata: for every chunk.
        lattice: its scales and offsets, if it is LAS and the inputs have them.
        is_known: whether the inputs are LAS files of one layout, which all points are sure to fit.
        first_scans: for each input, what is added to its `scan`, since each counts from 0.
    """

    suffix: str
    metadata: dict[str, Any]
    lattice: Lattice | None
    is_known: bool
    first_scans: list[int]

    @property
    def is_las(self) -> bool:
        return self.suffix in (".las", ".laz")

    def placed(self, cloud: PointCloud) -> PointCloud:
        """The cloud, with offsets in its metadata from which LAS reaches all its points."""
        if self.lattice is None or not len(cloud):
            return cloud
        offsets = Lattice.of(cloud.metadata).reaching(cloud.points).offsets.tolist()
        metadata = cloud.metadata | {"offsets": offsets}
        return PointCloud(cloud.points, cloud.attributes, cloud.crs, metadata=metadata)


def output_header(inputs: Inputs, suffix: str) -> Header:
    files, schema = inputs.files, inputs.schema
    model = next((file for file in files if "point_format" in file.metadata), files[0])
    metadata = model.metadata | schema.metadata
    if suffix in (".las", ".laz", ".npz", ".pcd"):
        _warn_of_other_headers(model, files, keeps_las_header=suffix != ".pcd")
    if "point_format" in metadata:
        metadata |= _las_layout(inputs, metadata)
    poses, first_scans = _joined_poses(inputs)
    if poses:
        metadata["poses"] = poses
    elif poses_in(metadata) is not None:
        del metadata["poses"]

    header = Header(suffix, metadata, None, False, first_scans)
    if not header.is_las:
        return header
    if schema.points.shape[1] != 3:
        raise ValueError(f"{files[0].tile.path} has 2-D points, but LAS needs a z; write NPZ")
    if (lattice := common_lattice(inputs)) is None:
        for key in ("scales", "offsets"):
            metadata.pop(key, None)
        return header
    metadata |= {"scales": lattice.scales.tolist(), "offsets": lattice.offsets.tolist()}
    if inputs.reprojects:
        # From the old CRS's records, the writer would take these scales to be in the old unit.
        metadata |= {key: _without_crs(metadata.get(key, [])) for key in ("vlrs", "evlrs")}
    is_known = not inputs.reprojects and all(
        format_of(file.tile.path).name == "LAS"
        and all(file.metadata[key] == model.metadata[key] for key in _LAYOUT)
        for file in files
    )
    return header._replace(lattice=lattice, is_known=is_known)


def _las_layout(inputs: Inputs, metadata: dict[str, Any]) -> dict[str, Any]:
    """The point format and extra dimensions for the attributes that are kept."""
    point_format = metadata["point_format"]
    for name, smaller in _WITHOUT_FIELD.items():
        if name not in inputs.schema:
            point_format = smaller.get(point_format, point_format)

    described = dict(metadata.get("extra_dimensions", {}))
    for name, dimensions in described.items():
        others = (file.metadata.get("extra_dimensions", {}).get(name) for file in inputs.files)
        is_scaled = any(dimension["scales"] is not None for dimension in dimensions)
        if name in inputs.schema and is_scaled and any(other != dimensions for other in others):
            # One file's scale would round the values of the others.
            no_data = no_data_of(inputs.schema, name)
            parts = [None] * len(dimensions)
            if no_data is not None:
                parts = no_data.reshape(len(dimensions), -1).tolist()
            unscaled = {"dtype": "float64", "scales": None, "offsets": None}
            described[name] = [
                dimension | unscaled | {"no_data": part}
                for dimension, part in zip(dimensions, parts, strict=True)
            ]
    return {"point_format": point_format, "extra_dimensions": described}


def _joined_poses(inputs: Inputs) -> tuple[list, list[int]]:
    """All the scanners' poses in the output's CRS, and the number of each input's first scan."""
    own = [_poses_of(file, inputs) for file in inputs.files]
    unchanged = [0] * len(own)
    if all(poses == own[0] for poses in own):  # as in tiles that were cut from one file
        return own[0], unchanged
    if not all(own) or "scan" not in inputs.schema or inputs.schema["scan"].dtype.kind not in "iu":
        message = "the scanners' poses are left out, since not every point has the number of one"
        warnings.warn(message, stacklevel=users_stacklevel())
        return [], unchanged

    joined: list = []
    firsts: dict[bytes, int] = {}
    for poses in own:
        if firsts.setdefault(np.array(poses).tobytes(), len(joined)) == len(joined):
            joined += poses
    return joined, [firsts[np.array(poses).tobytes()] for poses in own]


def _poses_of(file: Input, inputs: Inputs) -> list:
    if (poses := poses_in(file.metadata)) is None:
        return []
    if not inputs.reprojects:
        return poses.tolist()
    with naming(file.tile.path):
        scanners = PointCloud([], crs=file.crs, metadata={"poses": poses})
        return scanners.to_crs(inputs.schema.crs).metadata["poses"]


def _warn_of_other_headers(model: Input, files: list[Input], keeps_las_header: bool) -> None:
    kept = _plain_facts(model.metadata)
    keys: dict[str, None] = {}
    others = []
    for file in files:
        differing = [
            key
            for key, value in _plain_facts(file.metadata).items()
            if value != kept.get(key) and (keeps_las_header or key == "viewpoint")
        ]
        if differing:
            keys |= dict.fromkeys(differing)
            others.append(file.tile.path)
    if others:
        warnings.warn(
            f"the output has the header of {model.tile.path}, and not the other {', '.join(keys)} "
            f"of {counted(len(others), 'input')}, such as {others[0]}",
            stacklevel=users_stacklevel(),
        )


def _plain_facts(metadata: dict[str, Any]) -> dict[str, Any]:
    """What a header says besides its layout and its CRS."""
    facts = {key: value for key, value in metadata.items() if key not in _MERGED}
    if flags := facts.pop("global_encoding", 0) & ~_CLOCK_AND_WKT_BITS:
        facts["global_encoding"] = flags
    for key in ("vlrs", "evlrs"):
        if records := _without_crs(facts.pop(key, [])):
            facts[key] = records
    return facts


def _without_crs(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [record for record in records if not describes_crs(record)]
