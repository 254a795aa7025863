"""Reads E57 through pye57's binding of libE57Format, whose own reader holds a whole scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from voxlens.io._names import plan
from voxlens.io._source import Block, Contents, Source
from voxlens.runtime import require

libe57 = require("pye57", "survey").libe57

ROWS_PER_BLOCK = 1 << 16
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
    with _opened(source) as file:
        scans = _scans(file)
        count = sum(scan["points"].childCount() for scan in scans)
        stored = [_fields(scan) for scan in scans]
        root = file.root()
        crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
    if count > 8 * source.size:
        raise ValueError(f"the header claims {count:,} points in {source.size:,} bytes")
    names = list(
        dict.fromkeys(n for each in stored for n in each if n not in CARTESIAN + SPHERICAL)
    )
    if lost := [name for name in names if not all(name in each for each in stored)]:
        source.warnings.append(f"the fields {lost} are left out, since not every scan has them")
    dtypes = {n: np.result_type(*(each[n] for each in stored)) for n in names if n not in lost}
    targets = plan(
        [*"xyz", "scan", *(NAMES.get(name, name) for name in dtypes)],
        [*[np.dtype(np.float64)] * 3, np.dtype(np.int32), *dtypes.values()],
    )
    return Contents(count, targets, _blocks(source, list(dtypes)), crs.strip() or None)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    try:
        file = libe57.ImageFile(str(source.stream.name), "r")
        try:
            yield file
        finally:
            file.close()
    except libe57.E57Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise ValueError(f"the file is cut off, damaged or not E57: {cause}") from None


def _scans(file: Any) -> list[Any]:
    scans = file.root()["data3D"]
    return [scan for number in range(len(scans)) if (scan := scans[number]).isDefined("points")]


def _fields(scan: Any) -> dict[str, np.dtype]:
    """The numbers that each point has."""
    prototype, fields = libe57.StructureNode(scan["points"].prototype()), {}
    for node in (prototype[number] for number in range(prototype.childCount())):
        if isinstance(node, libe57.IntegerNode):
            dtype = np.result_type(*map(np.min_scalar_type, (node.minimum(), node.maximum())))
            fields[node.elementName()] = dtype if dtype.itemsize < 8 else np.dtype(np.int64)
        elif isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE:
            fields[node.elementName()] = np.dtype(np.float32)
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            fields[node.elementName()] = np.dtype(np.float64)
    return fields


def _blocks(source: Source, names: list[str]) -> Iterator[Block]:
    with _opened(source) as file:
        for number, scan in enumerate(_scans(file)):
            if not scan["points"].childCount():
                continue
            fields, (rotation, translation) = _fields(scan), _pose(scan)
            axes = CARTESIAN if CARTESIAN[0] in fields else SPHERICAL
            wanted = [*axes[:3], *(name for name in (axes[3], *names) if name in fields)]
            for block in _records(file, scan, wanted):
                a, b, c = (block[name] for name in axes[:3])
                if axes is SPHERICAL:
                    a, b, c = a * np.cos(c) * np.cos(b), a * np.cos(c) * np.sin(b), a * np.sin(c)
                points = rotation @ np.stack([a, b, c]) + translation[:, None]
                if axes[3] in block:
                    points[:, block[axes[3]] != 0] = np.nan
                if set(NORMALS).issubset(names):
                    block.update(zip(NORMALS, rotation @ [block[n] for n in NORMALS], strict=True))
                yield [*points, np.full(len(a), number), *(block[name] for name in names)]


def _records(file: Any, scan: Any, names: list[str]) -> Iterator[dict[str, np.ndarray]]:
    """As doubles, the one type that the binding converts every field to."""
    arrays, buffers = np.empty((len(names), ROWS_PER_BLOCK)), libe57.VectorSourceDestBuffer()
    for name, array in zip(names, arrays, strict=True):
        buffers.append(libe57.SourceDestBuffer(file, name, array, ROWS_PER_BLOCK, True, True))
    reader = scan["points"].reader(buffers)
    try:
        while rows := reader.read():
            yield dict(zip(names, arrays[:, :rows], strict=True))
    finally:
        reader.close()


def _pose(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    """By name, since writers order a quaternion's parts as they like."""

    def parts(of: str, names: str) -> np.ndarray:
        paths = (f"pose/{of}/{name}" for name in names)
        return np.array([scan[path].value() if scan.isDefined(path) else 0.0 for path in paths])

    quaternion = parts("rotation", "wxyz")
    w, x, y, z = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross, parts("translation", "xyz")
