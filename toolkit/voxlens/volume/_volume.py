"""`TSDFVolume`: the lock, checks, conversions and files around a `VolumeBlocks`."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from voxlens.analysis import only_usable
from voxlens.cloud import (
    Frame,
    PointCloud,
    axis_units,
    check_units,
    up_axis,
)
from voxlens.hashing import HashSet
from voxlens.io import read_arrays, replacing
from voxlens.runtime import (
    NUMPY,
    Array,
    Call,
    Device,
    DeviceError,
    as_path,
    call_for,
    call_for_pickle,
    choose_device,
    counted,
    describe_points,
    finite_numbers,
    new_lock,
    opaque_to_pytorch,
    whole_change,
)
from voxlens.volume import _files
from voxlens.volume._blocks import Observation, VolumeBlocks, checked_lengths
from voxlens.volume._camera import Camera, checked_shape
from voxlens.volume._frames import observe_frame
from voxlens.volume._images import DepthFrame, describe_colors, take_colors
from voxlens.volume._mesh import Mesh, mesh_card
from voxlens.volume._meshing import checked_weight, mesh_of
from voxlens.volume._sweeps import observe_sweep


@opaque_to_pytorch
class TSDFVolume:
    """Depth images and lidar sweeps, fused into the signed distance from their surfaces.

    It keeps only the blocks of 8 x 8 x 8 voxels that lie near a surface, and grows as needed. The
    first frame or sweep settles its CRS, the kind of array that `render` and `mesh` give, and,
    unless `device` is named, its device. A volume pickles, may be shared between threads, and is
    changed whole or not at all. [Volumes](volumes.md) explains the method and its limits.

    Args:
        voxel_size: a voxel's side, in the unit of the poses and points. That is metres, unless a
            cloud's CRS says otherwise.
        truncation: how far from a surface distances are kept, in the same unit. It is from 1 to 64
            voxels, and by default 4.
        device: where the volume lives.

    >>> intrinsics = [[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]]
    >>> volume = vx.TSDFVolume(0.05)
    >>> volume.add_depth(np.full((48, 64), 2.0), intrinsics, np.eye(4))
    >>> volume.distance([[0, 0, 1.9], [0, 0, 2.1], [0, 0, 3]]).round(3)
    array([ 0.1, -0.1,  nan])
    >>> volume.mesh().vertices[0, 2].round(3)
    np.float64(2.0)
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(
        self, voxel_size: float, truncation: float | None = None, *, device: Any = None
    ) -> None:
        self._voxel_size, self._truncation = checked_lengths(voxel_size, truncation)
        self._device = None if device is None else choose_device(device)
        self._library, self._lock = NUMPY, new_lock()
        self._blocks: VolumeBlocks | None = None  # until the first frame has settled the device

    def __repr__(self) -> str:
        with self._lock:
            size = 0 if self._blocks is None else len(self._blocks.table)
        return f"TSDFVolume({counted(size, 'block')}, voxels of {self._voxel_size:g})"

    def _repr_html_(self) -> str:
        with self._lock:
            call, blocks = self._opened()
            mesh = mesh_of(call, blocks, 1)
            unit = f" {axis_units(blocks.frame)[0]}" if blocks.frame.crs else ""
            headline = f"{counted(len(blocks.table), 'block')} of 8 x 8 x 8 voxels"
        facts = {
            "voxel size": f"{self._voxel_size:g}{unit}",
            "truncation": f"{self._truncation:g}{unit}",
            "frames and sweeps": f"{blocks.observations:,}",
            "surface": counted(len(mesh.faces), "face"),
        }
        return mesh_card("TSDFVolume", headline, facts, mesh)

    @property
    def device(self) -> Device:
        """Where the volume lives."""
        return self._device or choose_device()

    @property
    def voxel_size(self) -> float:
        """The side of a voxel."""
        return self._voxel_size

    @property
    def truncation(self) -> float:
        """The greatest distance that a voxel holds."""
        return self._truncation

    @property
    def table(self) -> HashSet:
        """A `HashSet` of the blocks' keys as they are now, slot for slot.

        A point's block is `floor(point / (8 * voxel_size))`. The set is a copy that refuses
        changes: `clone()` it.
        """
        with self._lock:
            call, blocks = self._opened()
            return blocks.table.key_set(call, copy=True)

    def add_depth(
        self,
        depth: Any,
        intrinsics: Any,
        pose: Any,
        *,
        color: Any = None,
        depth_scale: float | None = None,
        max_depth: float = math.inf,
    ) -> None:
        """Fuse a depth image.

        Args:
            depth: as in `from_depth`. So are `intrinsics`, `pose`, `color`, `depth_scale` and
                `max_depth`.

        Raises:
            ValueError: `pose` is not rigid; `color` has another size than `depth`; or the unit
                seems wrong, because the depths need over 524,288 blocks, are all under a voxel, or
                are all over 30 times `max_depth`.
        """
        frame = DepthFrame.checked(depth, color, depth_scale, max_depth)
        camera = Camera.checked(intrinsics, pose, frame.depth.shape)
        with self._lock:
            call, blocks = self._opened(*frame.arrays)
            if self._blocks is None:
                blocks = replace(blocks, up=camera.up)
            self._add(call, blocks, observe_frame(call, blocks, frame, camera))

    def add_points(self, points: Any, origin: Any, *, colors: Any = None) -> None:
        """Fuse a sweep.

        Args:
            points: (n, 3), or a `PointCloud`, in the world's coordinates. Those that are not
                finite, are withheld or noise, or lie within half a voxel of `origin` are left out.
            origin: where the sensor was, as three numbers in the same coordinates.
            colors: (n, 3), with white as 255, 65535 or 1.0. By default a cloud's own `colors`.

        Raises:
            ValueError: a point is over 262,144 voxels from `origin`; or the cloud is in degrees, or
                has another CRS than the volume.
        """
        sweep, sensor = (
            describe_points(points, "points", dims=3),
            finite_numbers(origin, "origin", (3,)),
        )
        check_units(points)
        if colors is None and isinstance(points, PointCloud) and "colors" in points:
            colors = points["colors"]
        given = (
            [] if colors is None else [describe_colors(colors, "colors", (len(sweep),), "point")]
        )
        with self._lock:
            call, blocks = self._opened(sweep, *given)
            if self._blocks is None:
                blocks = replace(blocks, frame=Frame.of(points), up=up_axis(points))
            z_scale = blocks.frame.z_scale_of(points, ("the volume", "points"))
            if isinstance(points, PointCloud):
                sweep = only_usable(Call("host"), points, sweep)
            levels = take_colors(call, given[0]) if given else None
            self._add(call, blocks, observe_sweep(call, blocks, sweep, sensor, levels, z_scale))

    def render(self, intrinsics: Any, pose: Any, shape: tuple[int, int]) -> dict[str, Any]:
        """What a camera would see of the surface. It sees through any part that faces away.

        Args:
            intrinsics: as in `from_depth`. So is `pose`.
            shape: the image's (rows, columns).

        Returns:
            a dict. `depth` is float32 metres along the camera's z, and `normals` are
            (rows, columns, 3) in the world's axes; both are NaN where a ray meets nothing. `colors`
            are uint8, and black there, or None if the volume has none.
        """
        camera = Camera.checked(intrinsics, pose, checked_shape(shape))
        with self._lock:
            call, blocks = self._opened()
            return blocks.render(call, camera)

    def distance(self, points: Any) -> Any:
        """The distance of (n, 3) points from the surface, positive on the side that was seen.

        It stops at `truncation` each way. It is NaN in a voxel that was never seen, and in the
        empty space that the volume does not keep.
        """
        asked = describe_points(points, "points", dims=3)
        with self._lock:
            call, blocks = self._opened(asked)
            z_scale = blocks.frame.z_scale_of(points, ("the volume", "points"))
            return call.give(blocks.distances(call, asked, z_scale))

    def mesh(self, min_weight: float = 1) -> Mesh:
        """The surface, as triangles that face the side that was seen.

        Args:
            min_weight: leaves out the voxels that fewer frames and sweeps have seen; at most 255.
        """
        least = checked_weight(min_weight)
        with self._lock:
            return mesh_of(*self._opened(), least)

    def save(self, path: Any) -> None:
        """Write the volume as a NumPy `.npz`, whole or not at all. `path` gains no extension."""
        path = as_path(path)
        with self._lock:
            entries = _files.entries_of(*self._opened())
        with replacing(path) as stream:
            np.savez(stream, **entries)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Any, device: Any = None, *, array_type: str | None = None) -> Self:
        """The volume that `save` wrote to `path`, which goes on exactly as the original would.

        Args:
            array_type: the kind of array that `render` and `mesh` give, as in `HashMap`.

        Raises:
            ValueError: the file is damaged, is of a newer format, or holds something else.
        """
        path, call, volume = as_path(path), call_for(device, array_type), cls.__new__(cls)
        try:
            blocks = _files.blocks_from(call, read_arrays(path))
        except DeviceError:
            raise
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be read as a TSDFVolume: {error}") from None
        volume._restore(call, blocks, device is not None)
        return volume

    def _add(self, call: Call, blocks: VolumeBlocks, seen: Observation | None) -> None:
        if seen is None:
            return
        with whole_change():
            after = blocks.add(call, seen)
            if self._blocks is None:
                self._device, self._library = call.device, call.library
            self._blocks = after

    def _opened(self, *arrays: Array) -> tuple[Call, VolumeBlocks]:
        """A call for a method that was passed `arrays`, and the blocks. The caller holds the lock.

        A volume without blocks gives new, empty ones. Only `_add` keeps them.
        """
        call = Call.for_method(self._device, self._library, *arrays)
        return call, self._blocks or VolumeBlocks.empty(call, self._voxel_size, self._truncation)

    def _restore(self, call: Call, blocks: VolumeBlocks, has_device: bool) -> None:
        device = call.device if has_device or blocks.observations else None
        TSDFVolume.__init__(self, blocks.voxel_size, blocks.truncation, device=device)
        if blocks.observations:
            self._blocks, self._library = blocks, call.library

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "version": _files.VERSION,
                "entries": _files.entries_of(*self._opened()),
                "device": self._device.name if self._device else None,
                "array_type": self._library.name,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        call = call_for_pickle(state, "volume", _files.VERSION)
        self._restore(call, _files.blocks_from(call, state["entries"]), bool(state["device"]))
