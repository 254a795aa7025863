"""`Odometry`: the state that is kept from sweep to sweep, and how it changes."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Frame, check_one_unit
from voxlens.mapping._map import VoxelMap, contents_of, lock_of, read_map, replace_contents
from voxlens.mapping._poses import Pose, motion_of
from voxlens.mapping._registration import Registration, noting
from voxlens.mapping._summary import odometry_card
from voxlens.mapping._sweep import Clock, Sweep, describe_times
from voxlens.mapping._tracking import AT_REST, Fit, Track, Tracker, middle_of
from voxlens.mapping._voxels import MapVoxels
from voxlens.runtime import (
    Array,
    Call,
    check_format_version,
    describe_points,
    opaque_to_pytorch,
    positive_number,
    whole_change,
)

_PICKLE_VERSION = 1
_VOXELS_IN_RANGE = 100
_LEAST_VOXELS = 16  # a smaller map can place no sweep, so the next one joins it unmeasured


class _Start(NamedTuple):
    """The thinned sweep that began the map, until the next one shows how to deskew it."""

    points: np.ndarray
    times: np.ndarray
    span: float


@opaque_to_pytorch
class Odometry:
    """Finds a moving sensor's path from its sweeps, and keeps a map of what is around it.

    It pickles, may be shared between threads, and is changed whole or not at all.
    [Odometry](mapping.md#odometry) explains the method.

    Args:
        max_range: points further from the sensor are left out, of a sweep and of the map.
        voxel_size: of the map. By default a hundredth of `max_range`.
        device: where the map lives. By default where the first sweep does.

    >>> scan, odometry = vx.sample_scan().points, vx.Odometry(max_range=6)
    >>> found = [odometry.add(scan - [0.1 * step, 0, 0]) for step in range(4)]
    >>> found[-1].converged, odometry.poses[:, 0, 3].round(2)
    (True, array([0. , 0.1, 0.2, 0.3]))
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(
        self, max_range: float = 100.0, *, voxel_size: float | None = None, device: Any = None
    ) -> None:
        self._max_range = positive_number(max_range, "max_range")
        size = self._max_range / _VOXELS_IN_RANGE if voxel_size is None else voxel_size
        self._map = VoxelMap(size, device=device)
        if self._map.voxel_size >= self._max_range:
            raise ValueError(f"voxel_size is {size}; expected less than max_range, {max_range}")
        self._poses: list[np.ndarray] = []
        self._track = Track(
            np.eye(4), AT_REST, np.eye(4), age=0.0, lost=0, error=math.nan, fitness=0.0
        )
        self._clock = Clock()
        self._start: _Start | None = None

    def __repr__(self) -> str:
        return f"Odometry({len(self._poses):,} sweeps, {self._map!r})"

    def _repr_html_(self) -> str:
        with lock_of(self._map):
            world, poses = contents_of(self._map), np.array(self._poses).reshape(-1, 4, 4)
        return odometry_card(world, poses)

    @property
    def max_range(self) -> float:
        """How far from the sensor points are kept."""
        return self._max_range

    @property
    def map(self) -> VoxelMap:
        """What is within `max_range` of the sensor, in the world's coordinates. It is no copy."""
        return self._map

    @property
    def poses(self) -> Any:
        """(sweeps, 4, 4) float64: a copy of each sweep's pose, from the sensor to the world."""
        return read_map(
            self._map, lambda call, _: call.export_float64(np.array(self._poses).reshape(-1, 4, 4))
        )

    def add(self, sweep: Any, times: Any = None) -> Registration:
        """Find the next sweep's pose, and add the sweep to the map.

        Args:
            sweep: (n, 3), (n, 2) or a `PointCloud`, in the sensor's own frame. Non-finite points,
                and those at the origin, take no part.
            times: (n,): when each point was measured, in any unit. The sweep is then deskewed, and
                its pose is that at the latest time. They may run on from sweep to sweep, or start
                again in each.

        Returns:
            a `Registration`, from the sensor to the world. The first pose is the identity. If it is
            not `converged`, it has the predicted pose along the motions that it could not measure.
            A sweep that is lost altogether is not added to the map.

        Raises:
            ValueError: `times` has no finite number for some point, or the cloud is in degrees or
                has z in another unit than x.
        """
        cloud = describe_points(sweep, "sweep")
        check_one_unit(sweep, "sweep", "a rigid motion")
        moments = describe_times(times, len(cloud))
        given = [cloud] if moments is None else [cloud, moments]
        with lock_of(self._map):
            call, voxels = read_map(self._map, lambda *opened: opened, *given)
            size = voxels.voxel_size / 2
            thinned, clock = Sweep.of(call, cloud, moments, self._max_range, size, self._clock)
            if len(voxels.table) < _LEAST_VOXELS:
                return self._begin_map(call, thinned, clock)
            if self._start is None:
                world, (track, fit) = self._map, Tracker(call, voxels, thinned).follow(self._track)
            else:
                world, track, fit = self._follow_start(call, voxels, thinned, self._start)
            # A pose says where the sensor is, and that is at the sweep's origin.
            found = noting(fit.registration, centre=None, crs=Frame.of(sweep).crs)
            if fit.is_lost:
                self._commit(self._map, None, track, clock, self._start)
            else:
                self._commit(
                    world, _in_world(call, thinned, fit.twist, track.pose), track, clock, None
                )
            return found

    def _begin_map(self, call: Call, sweep: Sweep, clock: Clock) -> Registration:
        pose, twist = self._track.predicted(sweep), self._track.twist
        track = self._track._replace(pose=pose, middle=middle_of(sweep, pose, twist), age=sweep.lag)
        start = None
        if sweep.times is not None and not twist.any():
            start = _Start(
                call.read(sweep.points).copy(), call.read(sweep.times).copy(), sweep.span
            )
        # The first pose is right by definition. A later one that begins the map is only predicted.
        is_right = not self._poses and len(sweep.points) >= _LEAST_VOXELS
        found = Registration(
            transform=call.export_float64(pose),
            rmse=0.0,
            fitness=float(is_right),
            iterations=0,
            converged=is_right,
            free_motions=0 if is_right else 6,
            support=float(is_right),
        )
        self._commit(self._map, _in_world(call, sweep, twist, pose), track, clock, start)
        return found

    def _follow_start(
        self, call: Call, voxels: MapVoxels, sweep: Sweep, start: _Start
    ) -> tuple[VoxelMap, Track, Fit]:
        """Deskew the sweep that began the map, and register this one to a new map of it.

        Left skewed, it would put every later pose off by half a sweep's motion. The sensor was
        either moving as it does now, or at rest: the better fit tells which.
        """
        last = self._track
        skewed, fit = Tracker(call, voxels, sweep._replace(times=None)).follow(last)
        if fit.is_lost:
            return self._map, skewed, fit
        points, times = (call.constant(each, voxels.dtype) for each in (start.points, start.times))
        first = Sweep(points, times, sweep.voxel_size, start.span)
        between_middles = last.time_to_middle(sweep)

        def attempt(first_twist: np.ndarray, twist: np.ndarray) -> tuple[VoxelMap, Track, Fit]:
            world = VoxelMap(voxels.voxel_size, device=call.device)
            world.add(_in_world(call, first, first_twist, last.pose))
            track = last._replace(
                pose=last.pose @ motion_of((last.age - first.lag) * twist),
                twist=twist,
                middle=middle_of(first, last.pose, first_twist),
                error=0.0,
            )
            return world, *read_map(world, lambda _, its: Tracker(call, its, sweep).follow(track))

        from_rest = skewed.twist * between_middles / (between_middles - first.lag)
        attempts = attempt(skewed.twist, skewed.twist), attempt(AT_REST, from_rest)
        world, track, fit = max(attempts, key=lambda each: each[2].quality)
        return (self._map, last.coasted(sweep), fit) if fit.is_lost else (world, track, fit)

    def _commit(
        self, world: VoxelMap, points: Any, track: Track, clock: Clock, start: _Start | None
    ) -> None:
        """Add the points to `world`, which is the map or becomes it. Only that step can fail."""
        with whole_change():
            if points is not None:
                world.add(points)
            replace_contents(self._map, world)
            self._track, self._clock, self._start = track, clock, start
            self._poses.append(track.pose)
            if points is not None:
                with contextlib.suppress(MemoryError):  # then they go with the next sweep
                    self._map.remove_far(track.pose[:3, 3], self._max_range)

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self._map):
            return {
                "version": _PICKLE_VERSION,
                "max_range": self._max_range,
                "map": self._map.__getstate__(),
                "poses": np.array(self._poses).reshape(-1, 4, 4),
                "clock": self._clock._asdict(),
                "track": self._track._asdict(),
                "start": self._start and self._start._asdict(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state["version"], _PICKLE_VERSION, "this odometry")
        self._max_range, self._poses = state["max_range"], list(state["poses"])
        self._map = VoxelMap.__new__(VoxelMap)
        self._map.__setstate__(state["map"])
        self._track, self._clock = Track(**state["track"]), Clock(**state["clock"])
        self._start = state["start"] and _Start(**state["start"])


def _in_world(call: Call, sweep: Sweep, twist: np.ndarray, pose: np.ndarray) -> Any:
    """The sweep deskewed and moved, as the user's kind of array."""
    moved: Array = Pose(pose[:3, :3], pose[:3, 3]).moved(call, sweep.deskewed(call, twist))
    return call.give(moved)
