"""`VoxelMap`: the lock, checks, conversions and pickles around a `MapVoxels`."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from voxlens.cloud import Frame, PointCloud, check_units, up_axis
from voxlens.hashing import HashSet
from voxlens.mapping._summary import MapContents, map_card
from voxlens.mapping._voxels import MapVoxels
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
# A float32 map may round the float64 points that it is given by this share of a voxel's side.
_MOST_ROUNDING = 0.01

T = TypeVar("T")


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
        self._voxels: MapVoxels | None = None  # until the first points have settled the dtype
        self._up = "z"  # for its picture

    def __len__(self) -> int:
        with self._lock:
            call, voxels = self._opened()
            return voxels.count_points(call)

    def __repr__(self) -> str:
        with self._lock:
            call, voxels = self._opened()
            points, size = voxels.count_points(call), len(voxels.table)
        return f"VoxelMap({points:,} points in {size:,} voxels of {self._voxel_size:g})"

    def _repr_html_(self) -> str:
        return map_card(contents_of(self))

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
            return call.give(z_scaled(call, voxels.points(call), 1 / voxels.frame.z_scale))

    @property
    def table(self) -> HashSet:
        """A `HashSet` of the voxels' keys as they are now, slot for slot, tombstones included.

        It is a copy that refuses changes: `clone()` it.
        """
        with self._lock:
            call, voxels = self._opened()
            return voxels.table.key_set(call, copy=True)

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
        with self._lock:
            call, voxels = self._opened(cloud)
            if self._voxels is None:
                voxels.frame = Frame.of(points)
            z_scale = voxels.frame.z_scale_of(points, ("the map", "points"))
            if voxels.dtype == np.float32 and coordinate_dtype(cloud) == np.float64:
                self._check_rounding(call.read(cloud))
            voxels.add(call, z_scaled(call, call.take(cloud, voxels.dtype), z_scale))
            if self._voxels is None:
                with whole_change():
                    self._voxels, self._device, self._library = voxels, call.device, call.library
                    self._up = up_axis(points)

    def remove_far(self, origin: Any, distance: float) -> None:
        """Drop the voxels whose first point is far from a place.

        Args:
            origin: the place, as three finite numbers.
            distance: a first point this far away, or further, is far.
        """
        centre = finite_numbers(origin, "origin", (3,))
        if not (distance := real_number(distance, "distance")) >= 0:
            raise ValueError(f"distance is {distance}; expected 0 or more")
        with self._lock:
            call, voxels = self._opened()
            centre[2] *= voxels.frame.z_scale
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
            z_scale = voxels.frame.z_scale_of(queries, ("the map", "queries"))
            taken = z_scaled(call, call.take(asked, voxels.dtype), z_scale)
            voxels.nearest(call, taken, points, distances)
            points = z_scaled(call, points, 1 / voxels.frame.z_scale)
        return call.give(distances), call.give(points)

    def _check_rounding(self, points: np.ndarray) -> None:
        sizes = np.abs(points)
        furthest = float(sizes.max(where=np.isfinite(sizes), initial=0))
        if (step := furthest * float(np.finfo(np.float32).eps)) > _MOST_ROUNDING * self._voxel_size:
            raise ValueError(
                f"the map's first points were float32, which would round a coordinate of "
                f"{furthest:.6g} to about {step:.2g}. Begin the map with float64 points"
            )

    def _opened(self, *arrays: Array) -> tuple[Call, MapVoxels]:
        """A call for a method that was passed `arrays`, and the voxels. The caller holds the lock.

        A map without points gives new, empty voxels in the arrays' dtype. Only `add` keeps them.
        """
        call = Call.for_method(self._device, self._library, *arrays)
        if self._voxels is not None:
            return call, self._voxels
        dtype = coordinate_dtype(*arrays)
        return call, MapVoxels.empty(call, self._voxel_size, self._max_points, dtype)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            frame, entries = Frame(), None
            if self._voxels is not None:
                call, voxels = self._opened()
                frame, entries = voxels.frame, voxels.table.entries(call)
            return {
                "version": _PICKLE_VERSION,
                "frame": tuple(frame),
                "voxel_size": self._voxel_size,
                "max_points": self._max_points,
                "up": self._up,
                "entries": entries,
                "device": self._device.name if self._device else None,
                "array_type": self._library.name,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        call = call_for_pickle(state, "map", _PICKLE_VERSION)
        device = call.device if state["device"] else None
        VoxelMap.__init__(self, state["voxel_size"], state["max_points"], device=device)
        self._up = state.get("up", "z")
        if state["entries"]:
            frame = Frame(*state.get("frame", ()))  # version 1 knew no CRS
            self._voxels = MapVoxels.from_entries(
                call, state["entries"], self._voxel_size, self._max_points, frame
            )
            self._library = call.library


def read_map(
    world: VoxelMap, reader: Callable[[Call, MapVoxels], T], *arrays: Array, device: Any = None
) -> T:
    """Return `reader(call, voxels)`, while no other thread can change the map.

    This is how the rest of the package gets at a map's contents. It takes a function, because a
    context manager written in Python could be left holding the lock by an ill-timed Ctrl-C.

    Args:
        reader: it must not change the voxels, nor keep them after it returns.
        arrays: the user's arrays that `reader` will work on. The call's results are of their kind.
        device: the user's argument, if any, which must be the map's device.
    """
    with world._lock:
        call, voxels = world._opened(*arrays)
        if device is not None and choose_device(device) != call.device and world._device:
            raise ValueError(f"device is {device}, but the map lives on {call.device}")
        return reader(call, voxels)


def cloud_of(world: VoxelMap) -> Any:
    """The map's points: as a `PointCloud` if it has a CRS."""
    crs = read_map(world, lambda _, voxels: voxels.frame.crs)
    return world.points if crs is None else PointCloud(world.points, crs=crs)


def contents_of(world: VoxelMap) -> MapContents:
    def read(call: Call, voxels: MapVoxels) -> MapContents:
        points = call.read(z_scaled(call, voxels.points(call), 1 / voxels.frame.z_scale))
        sizes = len(voxels.table), voxels.voxel_size, voxels.max_points
        return MapContents(points, *sizes, voxels.frame, world._up)

    return read_map(world, read)


def lock_of(world: VoxelMap) -> "threading.RLock":
    """For an owner whose own state changes with the map. A second lock could deadlock a fork."""
    return world._lock


def replace_contents(world: VoxelMap, other: VoxelMap) -> None:
    """Give `world` the voxels of a like map, which is then dropped. The caller has the lock."""
    world._voxels = other._voxels
