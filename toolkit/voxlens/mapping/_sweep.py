"""One sweep of a moving sensor: checked, cropped and thinned, and deskewed for any motion."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import is_finite
from voxlens.mapping._scan import Scan
from voxlens.mapping._verdict import FEW_POINTS
from voxlens.runtime import Array, Call, coordinate_dtype, describe_rows, kernels, point_array
from voxlens.voxels import Lattice

# The surfaces of a sweep that has more points than this are fitted in half the detail.
_MOST_SOURCE_POINTS = 5000


class Sweep(NamedTuple):
    """The first point of each voxel, in the sensor's frame at that point's time.

    Centroids would mix the start of a sweep with its end, where the two meet.

    Attributes:
        times: from -1 at the sweep's start to 0 at its end; None if it has none.
    """

    points: Array
    times: Array | None
    voxel_size: float

    @classmethod
    def of(
        cls, call: Call, cloud: Array, times: Array | None, max_range: float, voxel_size: float
    ) -> "Sweep":
        """Thin the points that are in range. They become float64 if the device has that."""
        dtype = np.float64 if call.device.has_float64 else np.float32
        given = call.take(cloud, coordinate_dtype(cloud))
        rows = _thinned_in_range(call, given, voxel_size, max_range)
        if len(rows) < min(FEW_POINTS, len(given) / 8):  # as indoors, with a voxel for outdoors
            voxel_size /= 2
            rows = _thinned_in_range(call, given, voxel_size, max_range)
        relative = None if times is None else _relative_times(call, given, times, rows)
        return cls(
            call.take(call.gather(given, rows), dtype),
            None if relative is None else call.constant(relative, dtype),
            voxel_size,
        )

    def sparser(self, call: Call) -> "Sweep":
        """Enough of the points to show the surfaces."""
        if len(self.points) <= _MOST_SOURCE_POINTS:
            return self
        rows = _first_in_each_voxel(call, self.points, 2 * self.voxel_size)
        times = None if self.times is None else call.gather(self.times, rows)
        return Sweep(call.gather(self.points, rows), times, 2 * self.voxel_size)

    def deskewed(self, call: Call, twist: np.ndarray) -> Array:
        """The points as seen from the sweep's end, if the sensor moved by `twist` during it."""
        if self.times is None:
            return self.points
        moved = call.empty((len(self.points), 3), self.points.dtype)
        native = kernels.Twist(tuple(twist[:3].tolist()), tuple(twist[3:].tolist()))
        call.run(kernels.deskew_points, point_array(self.points), native, self.times, moved)
        return moved

    def scan(self, call: Call, twist: np.ndarray) -> Scan:
        """The deskewed points with their surfaces, which are fitted in float32 for speed."""
        return Scan(call, self.deskewed(call, twist), np.dtype(np.float32), self.voxel_size)

    @property
    def lag(self) -> float:
        """How long before its end the sweep's points were measured, on average."""
        return 0.0 if self.times is None else 0.5


def describe_times(times: Any, count: int) -> Array | None:
    if times is None:
        return None
    given = describe_rows(times, "times", count, "point")
    if len(given.shape) != 1:
        raise ValueError(f"times has shape {given.shape}; expected ({count},)")
    if given.dtype.kind not in "iuf":
        raise TypeError(f"times has dtype {given.dtype}; expected numbers")
    return given


def _thinned_in_range(call: Call, points: Array, voxel_size: float, max_range: float) -> Array:
    """The row of each voxel's first point, among the points that are in range."""
    lattice = Lattice.checked(voxel_size, 0, points.dtype, points.shape[1])
    flags = call.empty((len(points),), bool)
    call.run(kernels.flag_voxel_entries, point_array(points), max_range, lattice, flags)
    entries = call.positions(flags)
    return call.gather(
        entries, _first_in_each_voxel(call, call.gather(points, entries), voxel_size)
    )


def _first_in_each_voxel(call: Call, points: Array, voxel_size: float) -> Array:
    lattice = Lattice.checked(voxel_size, 0, points.dtype, points.shape[1])
    return lattice.number_voxels(call, point_array(points)).firsts


def _relative_times(call: Call, points: Array, times: Array, rows: Array) -> np.ndarray | None:
    """The times of some rows, on a scale from -1 to 0. None if all the times are equal."""
    values = known = call.read(times)
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        if len(missing := np.flatnonzero(~finite & is_finite(call.read(points)))):
            raise ValueError(
                f"times[{missing[0]}] is {values[missing[0]]}; expected a finite time for each "
                "finite point"
            )
        known = values[finite]
    if not len(known) or (first := known.min().item()) == (last := known.max().item()):
        return None
    return (values[call.read(rows)].astype(np.float64) - last) / (last - first)
