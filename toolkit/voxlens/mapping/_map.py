"""VoxelMap."""

import math
from typing import Any

import numpy as np

from voxlens.cloud import Frame, check_units
from voxlens.hashing import HashSet, entries_of, read_only_set, store_from
from voxlens.mapping._voxels import Voxels
from voxlens.neighbors import z_scaled
from voxlens.runtime import (
    NUMPY,
    Array,
    Call,
    Device,
    call_for_pickle,
    choose_device,
    coordinate_dtype,
    describe_points,
    finite_numbers,
    new_lock,
    opaque_to_pytorch,
    positive_number,
    real_number,
    whole_change,
    whole_number,
)

MOST_POINTS_IN_A_VOXEL = 4096
_PICKLE_VERSION = 2
# Of a voxel's side: how coarsely a float32 map may round the float64 points that it is given.
_MOST_ROUNDING = 0.01


@opaque_to_pytorch
class VoxelMap:
    """Points that are added sweep by sweep, a few to a voxel, as in KISS-ICP.

    The first points that it is given settle its dtype (float32 or float64), its CRS, the kind of
    array that `points` is, and, unless `device` is named, its device. Later ones are converted. A
    map pickles, may be shared between threads, and is changed whole or not at all.

    Args:
        voxel_size: a voxel's side.
        max_points: in a voxel, from 1 to 4096. Every voxel has room for that many.
        device: where the map lives.

    >>> world = vx.VoxelMap(1.0, max_points=4)
    >>> world.add([[0.1, 0, 0], [0.2, 0, 0], [0.9, 0, 0], [30, 0, 0]])
    >>> world.remove_far([0, 0, 0], 20)
    >>> world.points[:, 0], world.nearest([[1.4, 0, 0], [9, 0, 0]])[0]
    (array([0.1, 0.9]), array([0.5, inf]))
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(self, voxel_size: float, max_points: int = 20, *, device: Any = None) -> None:
        self._voxel_size = positive_number(voxel_size, "voxel_size")
        self._max_points = whole_number(max_points, "max_points", 1, MOST_POINTS_IN_A_VOXEL)
        self._device = None if device is None else choose_device(device)
        self._library, self._lock = NUMPY, new_lock()
        self._voxels: Voxels | None = None
        self._frame = Frame()  # the voxels hold z in the unit of x

    def __len__(self) -> int:
        with self._lock:
            call, voxels = self._opened()
            return voxels.count(call)

    def __repr__(self) -> str:
        with self._lock:
            call, voxels = self._opened()
            points, size = voxels.count(call), voxels.store.size
        return f"VoxelMap({points:,} points in {size:,} voxels of {self._voxel_size:g})"

    @property
    def device(self) -> Device:
        """Where the map lives."""
        return self._device or choose_device()

    @property
    def voxel_size(self) -> float:
        """The side of a voxel."""
        return self._voxel_size

    @property
    def max_points(self) -> int:
        """The most points in a voxel."""
        return self._max_points

    @property
    def points(self) -> Any:
        """(len(map), 3): a copy, by the table's rows, and within a voxel in order of joining."""
        with self._lock:
            call, voxels = self._opened()
            return call.give(z_scaled(call, voxels.points(call), 1 / self._frame.z_scale))

    @property
    def table(self) -> HashSet:
        """A `HashSet` of the voxels' keys as they are now, slot for slot, tombstones included.

        It is a copy that refuses changes: `clone()` it.
        """
        with self._lock:
            call, voxels = self._opened()
            return read_only_set(voxels.key_set(call), call.library)

    def add(self, points: Any) -> None:
        """Offer (n, 3) points, or a `PointCloud`, in order.

        A point joins its voxel unless that is full, or holds a point nearer than
        `voxel_size / sqrt(max_points)`. Non-finite points are left out.

        Raises:
            ValueError: a point's key is beyond int64; the cloud is in degrees, or has another CRS
                than the map; or the map is float32, and too coarse so far from the origin.
        """
        cloud = describe_points(points, "points", dims=3)
        check_units(points)
        if not len(cloud):
            return
        with whole_change(self._lock):
            call, voxels = self._opened(cloud)
            frame = self._frame if self._voxels else Frame.of(points)
            z_scale = frame.z_scale_of(points, ("the map", "points"))
            if voxels.dtype != coordinate_dtype(cloud) == np.float64:
                self._check_rounding(call.read(cloud))
            voxels.add(call, z_scaled(call, call.take(cloud, voxels.dtype), z_scale))
            if self._voxels is None:
                self._frame = frame
                self._voxels, self._device, self._library = voxels, call.device, call.library

    def remove_far(self, origin: Any, distance: float) -> None:
        """Drop the voxels whose first point is far from a place.

        Args:
            origin: the place, as three finite numbers.
            distance: a first point this far away, or further, is far.
        """
        centre = finite_numbers(origin, "origin", (3,))
        if not (distance := real_number(distance, "distance")) >= 0:
            raise ValueError(f"distance is {distance}; expected 0 or more")
        with whole_change(self._lock):
            call, voxels = self._opened()
            centre[2] *= self._frame.z_scale
            voxels.remove_far(call, tuple(centre.tolist()), distance)

    def nearest(self, queries: Any) -> tuple[Any, Any]:
        """Find the nearest point in the 27 voxels around each of (m, 3) queries.

        Returns:
            `(distances, points)`: (m,) and (m, 3) in the map's dtype, with inf and NaN for none.
        """
        asked = describe_points(queries, "queries", dims=3)
        with self._lock:
            call, voxels = self._opened(asked)
            distances = call.result((len(asked),), voxels.dtype)
            points = call.result(asked.shape, voxels.dtype)
            z_scale = self._frame.z_scale_of(queries, ("the map", "queries"))
            taken = z_scaled(call, call.take(asked, voxels.dtype), z_scale)
            voxels.nearest(call, taken, math.inf, points, distances)
            points = z_scaled(call, points, 1 / self._frame.z_scale)
        return call.give(distances), call.give(points)

    def _check_rounding(self, points: np.ndarray) -> None:
        sizes = np.abs(points)
        furthest = float(sizes.max(where=np.isfinite(sizes), initial=0))
        if (step := furthest * float(np.finfo(np.float32).eps)) > _MOST_ROUNDING * self._voxel_size:
            raise ValueError(
                f"the map's first points were float32, which would round a coordinate of "
                f"{furthest:.6g} to about {step:.2g}. Begin the map with float64 points"
            )

    def _opened(self, *arrays: Array) -> tuple[Call, Voxels]:
        """For use under the lock. Before the first points, the voxels are a stand-in."""
        if self._device is None:
            call = Call(None, *arrays)
        else:
            call = Call.for_method(self._device, self._library, *arrays)
        shape = self._voxel_size, self._max_points, coordinate_dtype(*arrays)
        return call, self._voxels or Voxels.empty(call, *shape)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            voxels = self._voxels
            return {
                "version": _PICKLE_VERSION,
                "frame": tuple(self._frame),
                "voxel_size": self._voxel_size,
                "max_points": self._max_points,
                "entries": voxels and entries_of(self._opened()[0], voxels.store, True),
                "device": self._device and self._device.name,
                "array_type": self._library.name,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        call = call_for_pickle(state, "map", _PICKLE_VERSION)
        device = state["device"] and call.device
        VoxelMap.__init__(self, state["voxel_size"], state["max_points"], device=device)
        self._frame = Frame(*state.get("frame", ()))  # version 1 knew no CRS
        if state["entries"]:
            store = store_from(call, state["entries"])[0]
            self._voxels = Voxels(store, self._voxel_size, self._max_points)
            self._library = call.library
