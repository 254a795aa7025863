"""Points that wait on disk, under the name of their output, until all have been seen."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import deciding_rows

CHUNK_SIZE = 1_000_000
# The points that are turned into records at a time, so that those stay in the processor's cache.
_BLOCK_SIZE = 8192


class Spool:
    """A file of records for each name. Only one is open at a time, however many there are.

    `deciding` has the `deciding_rows` of all the points, and `points` counts them.
    """

    def __init__(self, folder: Path, schema: PointCloud) -> None:
        self._folder, self.deciding, self.points = folder, schema, 0
        self._record = _record_for(schema)
        self._boxes: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._boxes)

    def __len__(self) -> int:
        return len(self._boxes)

    def add(
        self,
        chunk: PointCloud,
        names: Sequence[str],
        starts: Sequence[int] | np.ndarray = (0,),
        order: np.ndarray | None = None,
    ) -> None:
        """Takes the rows in `order`, and gives each name those from its start to the next one's."""
        if not len(chunk):
            return
        if self.points:
            self.deciding = deciding_rows(chunk, self.deciding)
        else:  # reprojection may have widened the schema's types
            self.deciding, self._record = deciding_rows(chunk), _record_for(chunk)
        self.points += len(chunk)
        records = self._records_of(chunk)
        if order is not None:
            records = records.take(order)
        points = chunk.points if order is None else chunk.points.take(order, axis=0)
        lows, highs = np.fmin.reduceat(points, starts), np.fmax.reduceat(points, starts)
        parts = np.split(records, starts[1:])
        for name, part, low, high in zip(names, parts, lows, highs, strict=True):
            earlier_low, earlier_high = self._boxes.get(name, (low, high))
            self._boxes[name] = np.fmin(low, earlier_low), np.fmax(high, earlier_high)
            try:
                with self._path(name).open("ab") as stream:
                    stream.write(part.view(np.uint8).data)
            except OSError as error:  # a failed write names no file
                raise OSError(error.errno, error.strerror, str(self._path(name))) from error

    def clipped_to(self, name: str, cloud: PointCloud) -> PointCloud:
        """The cloud with each point moved into the box of the points under `name`."""
        points = np.clip(cloud.points, *self._boxes[name])
        return PointCloud(points, cloud.attributes, cloud.crs, metadata=cloud.metadata)

    def take(self, name: str, metadata: dict[str, Any]) -> Iterator[PointCloud]:
        """The points under `name`, in at least one chunk. Their file is removed afterwards."""
        if name not in self._boxes:
            yield self.deciding
            return
        with self._path(name).open("rb") as stream:
            while data := stream.read(CHUNK_SIZE * self._record.itemsize):
                records = np.frombuffer(data, self._record)
                points, *columns = (records[field] for field in self._record.names or ())
                attributes = dict(zip(self.deciding.attributes, columns, strict=True))
                yield PointCloud(points, attributes, self.deciding.crs, metadata=metadata)
        self._path(name).unlink()

    def _records_of(self, chunk: PointCloud) -> np.ndarray:
        arrays = [chunk.points, *chunk.attributes.values()]
        records = np.empty(len(chunk), self._record)
        for start in range(0, len(chunk), _BLOCK_SIZE):
            rows = slice(start, start + _BLOCK_SIZE)
            block = records[rows]
            for field, values in zip(self._record.names or (), arrays, strict=True):
                block[field] = values[rows]
        return records

    def _path(self, name: str) -> Path:
        """The path does not end in the name's extension, so that no search for tiles finds it."""
        return self._folder / f"{name} records"


def _record_for(cloud: PointCloud) -> np.dtype:
    """The dtype of one point. Text is cut short, since no format that needs a spool holds any."""
    fields = []
    for number, values in enumerate([cloud.points, *cloud.attributes.values()]):
        dtype = "U1" if values.dtype.kind in "TU" else values.dtype
        fields.append((f"f{number}", dtype, values.shape[1:]))
    return np.dtype(fields)
