"""The scans of an E57 file. This uses pye57's binding, since its reader holds a whole scan."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from voxlens.io._source import Source
from voxlens.runtime import require

libe57 = require("pye57", "survey").libe57

ROWS_PER_BLOCK = 1 << 16
# A prototype that declares no range has that of its type.
_UNBOUNDED = 2**31 - 1

Limits = tuple[float, float]


class Scan(NamedTuple):
    """One scan of a file, which can be used only while that file is open."""

    file: Any
    node: Any
    size: int
    fields: dict[str, np.dtype]

    def limits(self, field: str) -> Limits | None:
        """What the sensor can give for an intensity or a colour, or else the field's capacity."""
        group = "intensityLimits" if field == "intensity" else "colorLimits"
        low, high = (self._number(f"{group}/{field}{end}") for end in ("Minimum", "Maximum"))
        return _if_usable(low, high) or self.capacity(field)

    def capacity(self, field: str) -> Limits | None:
        """The least and greatest value that the field can store."""
        node = _prototype(self.node)[field]
        if isinstance(node, libe57.ScaledIntegerNode):
            return _if_usable(node.scaledMinimum(), node.scaledMaximum())
        return _if_usable(node.minimum(), node.maximum())

    def pose(self) -> np.ndarray:
        """The 4 x 4 matrix from the scanner to the world."""
        # The parts are read by name, since writers order them as they like.
        quaternion = np.array([self._number(f"pose/rotation/{part}") for part in "wxyz"])
        w, x, y, z = quaternion / (np.linalg.norm(quaternion) or 1)
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        pose = np.eye(4)
        pose[:3, :3] += 2 * w * cross + 2 * cross @ cross
        pose[:3, 3] = [self._number(f"pose/translation/{axis}") for axis in "xyz"]
        return pose

    def records(self, names: list[str]) -> Iterator[dict[str, np.ndarray]]:
        """Blocks of the named fields, as doubles: the one type that the binding converts all to."""
        arrays, buffers = np.empty((len(names), ROWS_PER_BLOCK)), libe57.VectorSourceDestBuffer()
        for name, array in zip(names, arrays, strict=True):
            buffers.append(
                libe57.SourceDestBuffer(self.file, name, array, ROWS_PER_BLOCK, True, True)
            )
        reader = self.node["points"].reader(buffers)
        try:
            while rows := reader.read():
                yield dict(zip(names, arrays[:, :rows], strict=True))
        finally:
            reader.close()

    def _number(self, path: str) -> float:
        node = self.node[path] if self.node.isDefined(path) else None
        if isinstance(node, libe57.ScaledIntegerNode):
            return node.scaledValue()
        return node.value() if isinstance(node, libe57.IntegerNode | libe57.FloatNode) else 0.0


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    try:
        # As bytes, since the binding refuses a name that is not UTF-8.
        file = libe57.ImageFile(os.fsencode(source.stream.name), "r")
        try:
            yield file
        finally:
            file.close()
    except (libe57.E57Exception, UnicodeDecodeError) as error:
        # The binding's message has the file's name in it, which it then fails to decode.
        is_undecoded = isinstance(error, UnicodeDecodeError)
        message = os.fsdecode(error.object) if is_undecoded else str(error)
        cause = message.strip().splitlines()[0]
        raise ValueError(f"the file is cut off, damaged or not E57: {cause}") from None


def scans_of(file: Any) -> list[Scan]:
    listed = file.root()["data3D"]
    nodes = (node for number in range(len(listed)) if (node := listed[number]).isDefined("points"))
    return [Scan(file, node, node["points"].childCount(), _fields(node)) for node in nodes]


def _if_usable(low: float, high: float) -> Limits | None:
    return (low, high) if -_UNBOUNDED < low < high < _UNBOUNDED else None


def _prototype(scan: Any) -> Any:
    return libe57.StructureNode(scan["points"].prototype())


def _fields(scan: Any) -> dict[str, np.dtype]:
    """The dtype of each numeric field of a scan's points."""
    prototype, fields = _prototype(scan), {}
    for node in (prototype[number] for number in range(prototype.childCount())):
        if isinstance(node, libe57.IntegerNode):
            dtype = np.result_type(*map(np.min_scalar_type, (node.minimum(), node.maximum())))
            fields[node.elementName()] = dtype if dtype.itemsize < 8 else np.dtype(np.int64)
        elif isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE:
            fields[node.elementName()] = np.dtype(np.float32)
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            fields[node.elementName()] = np.dtype(np.float64)
    return fields
