"""One sweep of a moving sensor: timed, cropped and thinned, and deskewed for any motion."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import is_finite
from voxlens.mapping._scan import NEIGHBORS_IF_THINNED, Scan, is_thinned_too_far
from voxlens.runtime import Array, Call, coordinate_dtype, describe_rows, kernels, point_array
from voxlens.voxels import Lattice, firsts_of

# The surfaces of a sweep that has more points than this are fitted in half the detail, to fewer
# neighbours, so that their normals still span about as much as the map's.
_MOST_SOURCE_POINTS, _FEWER_NEIGHBORS = 5000, 10
# Times are those of one clock if a sweep ends this share of its own length after the last one, and
# within this many periods.
_LEAST_ADVANCE, _LONGEST_PAUSE = 0.9, 8


class Clock(NamedTuple):
    """Turns the users' times into the track's.

    Attributes:
        unit: the users' time for a unit of the track's: the first sweep's length, or NaN.
        latest: the users' time at the end of the last sweep, or NaN if it had none.
        period: the usual time from the end of one sweep to that of the next, in the track's unit.
    """

    unit: float = math.nan
    latest: float = math.nan
    period: float = 1.0

    def after(self, first: float, last: float) -> tuple["Clock", float]:
        """The clock after a sweep with these times, and the track's time since the last one."""
        unit = last - first if math.isnan(self.unit) else self.unit
        span, elapsed = (last - first) / unit, (last - self.latest) / unit
        period = max(self.period, span)
        if _LEAST_ADVANCE * span <= elapsed <= _LONGEST_PAUSE * period:
            # The times run on from sweep to sweep, so they show any pause between the two.
            return Clock(unit, last, elapsed), elapsed
        # They start again in each sweep. The longest sweep so far is taken to be a whole period.
        interval = period + elapsed if abs(elapsed) < period else period
        return Clock(unit, last, period), max(interval, span)

    def after_untimed(self) -> tuple["Clock", float]:
        return self._replace(latest=math.nan), self.period


class Sweep(NamedTuple):
    """The first point of each voxel, in the sensor's frame at that point's time.

    Centroids would mix the start of a sweep with its end, where the two meet.

    Attributes:
        times: from -1 at the sweep's start to 0 at its end; None if it has none.
        span: the track's time from its start to its end, or 0 without times.
        interval: the track's time from the end of the last sweep to the end of this one.
        neighbors: for a normal.
    """

    points: Array
    times: Array | None
    voxel_size: float
    span: float = 0.0
    interval: float = 1.0
    neighbors: int = NEIGHBORS_IF_THINNED

    @classmethod
    def of(
        cls,
        call: Call,
        cloud: Array,
        times: Array | None,
        max_range: float,
        voxel_size: float,
        clock: Clock,
    ) -> tuple["Sweep", Clock]:
        """Thin the points that are in range. They become float64 if the device has that."""
        dtype = np.float64 if call.device.has_float64 else np.float32
        given = call.take(cloud, coordinate_dtype(cloud))
        rows = _thinned_in_range(call, given, voxel_size, max_range)
        if is_thinned_too_far(len(rows), len(given)):  # as indoors, with a voxel for outdoors
            voxel_size /= 2
            rows = _thinned_in_range(call, given, voxel_size, max_range)
        points = call.take(call.gather(given, rows), dtype)

        values = np.empty(0) if times is None else call.read(times)
        first, last = _time_range(call, given, values)
        if first == last:
            clock, interval = clock.after_untimed()
            return cls(points, None, voxel_size, 0.0, interval), clock
        clock, interval = clock.after(first, last)
        phases = (values[call.read(rows)].astype(np.float64) - last) / (last - first)
        span = (last - first) / clock.unit
        return cls(points, call.constant(phases, dtype), voxel_size, span, interval), clock

    def sparser(self, call: Call) -> "Sweep":
        """Enough of the points to show the surfaces."""
        if len(self.points) <= _MOST_SOURCE_POINTS:
            return self
        rows = firsts_of(call, self.points, 2 * self.voxel_size)
        times = None if self.times is None else call.gather(self.times, rows)
        points = call.gather(self.points, rows)
        return self._replace(
            points=points, times=times, voxel_size=2 * self.voxel_size, neighbors=_FEWER_NEIGHBORS
        )

    def deskewed(self, call: Call, twist: np.ndarray) -> Array:
        """The points as seen from the sweep's end, if the sensor had this velocity."""
        if self.times is None:
            return self.points
        moved = call.empty((len(self.points), 3), self.points.dtype)
        whole = (twist * self.span).tolist()
        native = kernels.Twist(tuple(whole[:3]), tuple(whole[3:]))
        call.run(kernels.deskew_points, point_array(self.points), native, self.times, moved)
        return moved

    def scan(self, call: Call, twist: np.ndarray) -> Scan:
        """The deskewed points with their surfaces, which are fitted in float32 for speed."""
        return Scan(
            call, self.deskewed(call, twist), np.dtype(np.float32), self.voxel_size, self.neighbors
        )

    @property
    def lag(self) -> float:
        """How long before its end the sweep's points were measured, on average."""
        return self.span / 2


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
    return call.gather(entries, firsts_of(call, call.gather(points, entries), voxel_size))


def _time_range(call: Call, points: Array, times: np.ndarray) -> tuple[float, float]:
    """The earliest and the latest time, or two zeros. Only a non-finite point may lack one."""
    if times.dtype.kind == "f" and not (finite := np.isfinite(times)).all():
        if len(missing := np.flatnonzero(~finite & is_finite(call.read(points)))):
            raise ValueError(
                f"times[{missing[0]}] is {times[missing[0]]}; expected a finite time for each "
                "finite point"
            )
        times = times[finite]
    return (float(times.min()), float(times.max())) if len(times) else (0.0, 0.0)
