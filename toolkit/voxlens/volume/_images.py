"""Depth and colour images as arguments, and the cloud that they show."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import colors_as_bytes, without_overshoot
from voxlens.runtime import (
    NUMPY,
    Array,
    Call,
    coordinate_dtype,
    describe,
    kernels,
    opaque_to_pytorch,
    positive_number,
    real_number,
    reshaped,
)
from voxlens.volume._camera import MOST_PIXELS, Camera

_MILLIMETRES = 1000.0
# Half a turn about x, by which PCL marks the cloud of a depth camera. It is drawn with y down.
_DEPTH_CAMERA_VIEWPOINT = (0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0)


class DepthFrame(NamedTuple):
    """A depth image, and perhaps its colours, as the user gave them."""

    depth: Array
    color: Array | None
    depth_scale: float
    max_depth: float

    @classmethod
    def checked(cls, depth: Any, color: Any, depth_scale: Any, max_depth: Any) -> "DepthFrame":
        image = describe(depth, "depth")
        if image.dtype.kind not in "iuf":
            raise TypeError(f"depth has dtype {image.dtype}; expected integers or floats")
        if image.shape[2:] == (1,):  # as Open3D has it
            image = reshaped(image, image.shape[:2], image.strides and image.strides[:2])
        if len(image.shape) != 2 or max(image.shape) > MOST_PIXELS:
            raise ValueError(
                f"depth has shape {image.shape}; expected (rows, columns), "
                f"each at most {MOST_PIXELS:,}"
            )
        if depth_scale is None:
            depth_scale = 1.0 if image.dtype.kind == "f" else _MILLIMETRES
        if not (farthest := real_number(max_depth, "max_depth")) > 0:
            raise ValueError(f"max_depth is {farthest}; expected a positive number of metres")
        colors = None if color is None else describe_colors(color, "color", image.shape, "pixel")
        return cls(image, colors, positive_number(depth_scale, "depth_scale"), farthest)

    @property
    def arrays(self) -> list[Array]:
        return [self.depth] if self.color is None else [self.depth, self.color]

    def native(self, call: Call, dtype: Any, metres: float = 1) -> kernels.DepthImage:
        """The depths as kernels take them: as uint16 or `dtype`, in units of so many metres."""
        values = call.take(self.depth, None if self.depth.dtype == np.uint16 else dtype)
        farthest = self.max_depth * self.depth_scale
        # 1.001 x 1000 is just under 1001, and a float32 may lie just over what it prints.
        farthest *= 1 + (1e-15 if self.depth.dtype == values.dtype == np.float64 else 1e-7)
        rows, columns = values.shape
        return kernels.DepthImage(values, rows, columns, farthest, 1 / (self.depth_scale * metres))


def describe_colors(value: Any, name: str, shape: tuple[int, ...], of: str) -> Array:
    """Describe red, green and blue for each of some things. A fourth channel is dropped."""
    colors = describe(value, name)
    if colors.shape[:-1] != shape or colors.shape[-1] not in (3, 4):
        raise ValueError(
            f"{name} has shape {colors.shape}; expected {(*shape, 3)}: red, green and blue for "
            f"each {of}"
        )
    if colors.dtype.kind not in "iuf":
        raise TypeError(f"{name} has dtype {colors.dtype}; expected integers or floats")
    return colors if colors.shape[-1] == 3 else reshaped(colors, (*shape, 3), colors.byte_strides)


def take_colors(call: Call, colors: Array) -> Array:
    if colors.dtype == np.uint8:
        return call.take(colors)
    return call.constant(colors_as_bytes(without_overshoot(call.read(colors))))


def cloud_of_frame(call: Call, frame: DepthFrame, camera: Camera, dtype: Any) -> PointCloud:
    """`dtype` is that of the points, unless the device has no float64."""
    working = dtype if call.device.has_float64 else np.float32
    image, pixels = frame.native(call, working), call.empty((frame.depth.size,), np.int32)
    pixels = pixels.rows(0, call.run(kernels.pixels_with_readings, image, pixels))
    offsets = call.empty((len(pixels), 3), working)
    # Without float64 the camera's position is added afterwards, for the sake of map coordinates.
    position = camera.position.tolist() if working == dtype else [0.0, 0.0, 0.0]
    call.run(kernels.unproject_pixels, image, camera.native(position), pixels, len(pixels), offsets)
    points = call.give(offsets)
    cloud = PointCloud(points if working == dtype else points + camera.position)
    if frame.color is not None:
        colors = take_colors(call, frame.color).view((frame.depth.size, 3))
        cloud["colors"] = call.give(call.gather(colors, pixels))
    return cloud


@opaque_to_pytorch
def from_depth(
    depth: Any,
    intrinsics: Any,
    pose: Any = None,
    *,
    color: Any = None,
    depth_scale: float | None = None,
    max_depth: float = math.inf,
    device: Any = None,
) -> PointCloud:
    """The points that a depth image shows, in metres, row by row.

    Args:
        depth: (rows, columns), along the camera's z. 0, NaN, inf and 65535 are no reading, and give
            no point. Nor does a negative depth.
        intrinsics: `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`. Pixels have their centres at whole
            numbers.
        pose: (4, 4) and rigid, from the camera to the world. The camera's x is right, its y down
            and its z ahead. Without a pose, the points are in those axes.
        color: (rows, columns, 3), with white as 255, 65535 or 1.0. It becomes uint8 `colors`.
        depth_scale: the units of `depth` in a metre. By default integers are millimetres, and
            floats metres.
        max_depth: readings beyond so many metres are left out.

    Returns:
        float64 points, or float32 ones for a float32 image with no pose.

    Raises:
        ValueError: `pose` is not rigid, or `color` has another size than `depth`.

    >>> depth = np.array([[2000, 0, 1000]], np.uint16)
    >>> vx.from_depth(depth, [[100, 0, 1], [0, 100, 0], [0, 0, 1]]).points
    array([[-0.02,  0.  ,  2.  ],
           [ 0.01,  0.  ,  1.  ]])
    """
    frame = DepthFrame.checked(depth, color, depth_scale, max_depth)
    camera = Camera.checked(intrinsics, np.eye(4) if pose is None else pose, frame.depth.shape)
    call = Call(device, *frame.arrays, library=NUMPY)
    dtype = coordinate_dtype(frame.depth) if pose is None else np.dtype(np.float64)
    cloud = cloud_of_frame(call, frame, camera, dtype)
    if camera.up == "-y":
        cloud.metadata["viewpoint"] = list(_DEPTH_CAMERA_VIEWPOINT)
    return cloud
