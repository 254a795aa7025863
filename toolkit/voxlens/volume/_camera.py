"""A pinhole camera at a pose."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import keeps_y
from voxlens.mapping import checked_rigid
from voxlens.runtime import finite_numbers, kernels, whole_number

# Of an image's side. Kernels number the pixels in 32 bits.
MOST_PIXELS = 16_384


def checked_shape(shape: Any) -> tuple[int, ...]:
    if np.ndim(shape) != 1 or len(shape) != 2:
        raise ValueError(f"shape is {shape!r}; expected (rows, columns)")
    return tuple(whole_number(side, "a side of shape", 1, MOST_PIXELS) for side in shape)


class Camera(NamedTuple):
    """x is right, y down and z ahead. The pose takes these to the world."""

    intrinsics: np.ndarray
    pose: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def checked(cls, intrinsics: Any, pose: Any, shape: tuple[int, ...]) -> "Camera":
        intrinsics = getattr(intrinsics, "intrinsic_matrix", intrinsics)  # as Open3D has them
        matrix = finite_numbers(intrinsics, "intrinsics", (3, 3))
        (fx, _, _), (below_fx, fy, _), last_row = matrix.tolist()
        if last_row != [0, 0, 1] or below_fx or not fx or not fy:
            raise ValueError(
                f"intrinsics is {matrix.tolist()}; expected [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
                + (". It seems to be transposed" if matrix[:, 2].tolist() == [0, 0, 1] else "")
            )
        return cls(matrix, checked_rigid(pose, "pose"), shape)

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def up(self) -> str:
        """The world's axis to draw upward. It is -y where the world is some camera's own frame."""
        return "-y" if keeps_y(self.pose[:3, :3]) else "z"

    def native(self, position: list[float]) -> kernels.Camera:
        """The camera as kernels take it, at a position in their coordinates."""
        rotation, intrinsics = (
            tuple(m.ravel().tolist()) for m in (self.pose[:3, :3], self.intrinsics)
        )
        return kernels.Camera(tuple(position), rotation, intrinsics, *self.shape)
