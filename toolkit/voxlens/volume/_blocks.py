"""The contents of a volume, on its device: a table whose block for each key is 8 x 8 x 8 voxels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Frame, unit_sizes
from voxlens.hashing import BlockTable, Element
from voxlens.runtime import Array, Call, coordinate_dtype, kernels, point_array, positive_number
from voxlens.volume._camera import Camera

BLOCK = Element(np.dtype(np.int32), (kernels.BLOCK_VOXELS,))
# A voxel with colour has 8 bytes, so with its share of the spare rows it stays under 12.
GROWTH = 1.4
# Of a block's key. Up to here, float64 vertices resolve a thousandth of a voxel.
MOST_KEY = 2**40
# Kernels number the voxels in 32 bits.
MOST_BLOCKS = 2**32 // kernels.BLOCK_VOXELS
_USUAL_BAND, _WIDEST_BAND = 4, 64  # truncations, in voxels

Anchor = tuple[int, ...]


def checked_lengths(voxel_size: Any, truncation: Any) -> tuple[float, float]:
    side = positive_number(voxel_size, "voxel_size")
    if not 1e-9 <= side <= 1e9:
        raise ValueError(f"voxel_size is {side:g}; expected 1e-9 to 1e9")
    reach = _USUAL_BAND * side if truncation is None else positive_number(truncation, "truncation")
    if not 1 <= round(reach / side, 6) <= _WIDEST_BAND:
        raise ValueError(
            f"truncation is {reach:g}, or {reach / side:.4g} voxels; expected 1 to {_WIDEST_BAND} "
            f"voxels, given as a length: {side:g} to {_WIDEST_BAND * side:g}"
        )
    return side, reach


class Observation(NamedTuple):
    """A frame or a sweep, with all the work done that can fail.

    Attributes:
        keys: of the blocks that it reaches, each once.
        anchor: the key of the block that holds the sensor.
        fuse: writes it into those blocks, once they have rows.
    """

    keys: Array
    anchor: Anchor
    has_colors: bool
    fuse: Callable[[kernels.StoredVolume, kernels.Update], None]


@dataclass(frozen=True)
class VolumeBlocks:
    """The state of a `TSDFVolume`, without its lock and its checks.

    Attributes:
        table: has the column "voxels", and "colors" once there have been any. No row is ever freed.
        voxel_size: in the unit of x, as is `truncation`.
        observations: how many frames and sweeps have been added.
        frame: the CRS and the unit of z that the volume's users see. Voxels are true cubes.
        up: the axis to draw upward.
    """

    table: BlockTable
    voxel_size: float
    truncation: float
    observations: int = 0
    frame: Frame = field(default_factory=Frame)
    up: str = "z"

    @classmethod
    def empty(cls, call: Call, voxel_size: float, truncation: float) -> "VolumeBlocks":
        return cls(BlockTable.empty(call, 3, {"voxels": BLOCK}), voxel_size, truncation)

    @property
    def has_colors(self) -> bool:
        return self.table.has_column("colors")

    @property
    def band(self) -> float:
        """The truncation, in voxels."""
        return self.truncation / self.voxel_size

    def voxel_in_metres(self) -> float:
        """For a camera, whose depths are in metres whatever the world's unit."""
        if self.frame.z_scale != 1:
            raise ValueError(
                "the volume's z has another unit than its x and y, so no camera's pose is rigid in "
                'it. Convert the sweeps first, as with cloud.to_crs("utm")'
            )
        return self.voxel_size * unit_sizes(self.frame.crs)[0]

    def native(self, anchor: Anchor = (0, 0, 0)) -> kernels.StoredVolume:
        """The volume as kernels take it. Adding to it makes this stale."""
        table = self.table
        colors = table.column("colors") if self.has_colors else None
        return kernels.StoredVolume(table.view(), table.column("voxels"), colors, self.band, anchor)

    def anchored(self, place: np.ndarray, name: str) -> tuple[Anchor, list[float]]:
        """The key of a place's block, and the place in voxels from that block's corner."""
        parts = [divmod(x / self.voxel_size, kernels.BLOCK_SIDE) for x in place.tolist()]
        if not all(abs(block) < MOST_KEY for block, _ in parts):
            raise ValueError(
                f"{name} is at {place.tolist()}, which is too far from the origin for voxels of "
                f"{self.voxel_size:g}"
            )
        return tuple(int(block) for block, _ in parts), [within for _, within in parts]

    def voxel_sides(self, z_scale: float) -> np.ndarray:
        """A voxel's sides in the units of some points."""
        return np.array([1, 1, 1 / z_scale]) * self.voxel_size

    def add(self, call: Call, seen: Observation) -> "VolumeBlocks":
        """Return the state after an observation. Assign it in the same `whole_change`."""
        table = self.table
        if len(table) + len(seen.keys) > MOST_BLOCKS:
            raise ValueError(
                f"the volume has {len(table):,} blocks and this reaches {len(seen.keys):,}, but "
                f"together they may be {MOST_BLOCKS:,}. Begin another volume, or use larger voxels"
            )
        if seen.has_colors and not self.has_colors:
            table = table.with_column(call, "colors", BLOCK)
        table.grow_by(GROWTH)
        rows = table.insert(call, seen.keys)
        after = replace(self, table=table, observations=self.observations + 1)
        update = kernels.Update(seen.keys, rows, len(rows), self.observations)
        seen.fuse(after.native(seen.anchor), update)
        return after

    def distances(self, call: Call, points: Array, z_scale: float) -> Array:
        """Points may be anywhere, so their blocks are found in float64: on the host, if need be."""
        scales, dtype = 1 / self.voxel_sides(z_scale), coordinate_dtype(points)
        if call.device.has_float64:
            asked, anchors = call.take(points, np.float64), None
        else:
            with np.errstate(all="ignore"):
                keys, within = np.divmod(call.read(points) * scales, kernels.BLOCK_SIDE)
            anchors = call.constant(np.nan_to_num(keys).clip(-(2.0**60), 2.0**60), np.int64)
            asked, scales, dtype = call.constant(within, np.float32), np.ones(3), np.dtype("f4")
        found = call.result((len(points),), asked.dtype)
        placed = point_array(asked), tuple(scales.tolist()), anchors
        call.run(kernels.sample_distances, self.native(), *placed, self.voxel_size, found)
        return call.take(found, dtype)

    def render(self, call: Call, camera: Camera) -> dict[str, Any]:
        anchor, position = self.anchored(camera.position, "pose")
        depth, normals = (call.result((*camera.shape, *each), np.float32) for each in ((), (3,)))
        colors = call.result((*camera.shape, 3), np.uint8) if self.has_colors else None
        view = camera.native(position), self.voxel_in_metres()
        out = kernels.Rendering(depth, normals, colors)
        call.run(kernels.render_volume, self.native(anchor), len(self.table), *view, out)
        painted = None if colors is None else call.give(colors)
        return {"depth": call.give(depth), "normals": call.give(normals), "colors": painted}
