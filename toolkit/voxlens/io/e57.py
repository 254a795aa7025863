"""Reads all the scans of an E57 file as one cloud."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from voxlens.cloud import parsed_crs
from voxlens.io._e57_attributes import INVALID_FLAGS, Attribute, attributes_of
from voxlens.io._e57_scans import opened, scans_of
from voxlens.io._names import plan
from voxlens.io._source import Block, Contents, Source

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState")
NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
NAMES = {
    **{"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"},
    **dict(zip(NORMALS, ("nx", "ny", "nz"), strict=True)),
    **{"rowIndex": "row_index", "columnIndex": "column_index", "timeStamp": "time_stamp"},
    **{"returnIndex": "return_index", "returnCount": "return_count"},
}


def read(source: Source) -> Contents:
    with opened(source) as file:
        scans = scans_of(file)
        if (count := sum(scan.size for scan in scans)) > 8 * source.size:
            raise ValueError(f"the header claims {count:,} points in {source.size:,} bytes")
        attributes = attributes_of(scans, CARTESIAN + SPHERICAL)
        metadata: dict[str, Any] = {"poses": [scan.pose().tolist() for scan in scans]}
        root = file.root()
        text = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""

    for attribute in attributes:
        if attribute.field == "intensity" and attribute.limits:
            metadata["intensity_limits"] = list(map(float, attribute.limits))
    crs = None
    if parsed := parsed_crs(text := text.strip()):
        crs = text if text.endswith("]") else parsed.to_wkt()
    elif text:
        metadata["crs_text"] = text
    targets = plan(
        [*"xyz", "scan", *(NAMES.get(each.field, each.field) for each in attributes)],
        [*[np.dtype(np.float64)] * 3, np.dtype(np.int32), *(each.dtype for each in attributes)],
    )
    return Contents(count, targets, _blocks(source, attributes), crs, metadata)


def _blocks(source: Source, attributes: list[Attribute]) -> Iterator[Block]:
    fields = [attribute.field for attribute in attributes]
    flags = dict.fromkeys(INVALID_FLAGS[field] for field in fields if field in INVALID_FLAGS)
    with opened(source) as file:
        for number, scan in enumerate(scans_of(file)):
            if not scan.size:
                continue
            pose = scan.pose()
            rotation, translation = pose[:3, :3].copy(), pose[:3, 3:]
            axes = CARTESIAN if CARTESIAN[0] in scan.fields else SPHERICAL
            optional = (name for name in (axes[3], *fields, *flags) if name in scan.fields)
            for block in scan.records([*axes[:3], *optional]):
                a, b, c = (block[name] for name in axes[:3])
                if axes is SPHERICAL:
                    a, b, c = a * np.cos(c) * np.cos(b), a * np.cos(c) * np.sin(b), a * np.sin(c)
                points = rotation @ np.stack([a, b, c]) + translation
                if axes[3] in block:
                    points[:, block[axes[3]] != 0] = np.nan
                if set(NORMALS) <= block.keys():
                    block.update(zip(NORMALS, rotation @ [block[n] for n in NORMALS], strict=True))
                values = (attribute.values(number, block, len(a)) for attribute in attributes)
                yield [*points, np.full(len(a), number), *values]
