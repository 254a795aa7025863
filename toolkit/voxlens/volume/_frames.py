"""A depth image, made ready for a volume."""

import math
from typing import NoReturn

import numpy as np

from voxlens.runtime import NUMPY, Call, kernels
from voxlens.volume._blocks import Observation, VolumeBlocks
from voxlens.volume._camera import Camera
from voxlens.volume._images import DepthFrame, cloud_of_frame, take_colors

# That one frame may reach: 2 GB with colours. A Kinect's frame reaches 2,000 at a centimetre.
_MOST_REACHED = 2**19
# With repeats. Besides these, a large image may list a block for each pixel.
_MOST_LISTED = 4 * _MOST_REACHED
_WIDEST_LIKELY_VIEW = 160  # degrees
_FAR_BEYOND = 30  # times max_depth


def observe_frame(
    call: Call, blocks: VolumeBlocks, frame: DepthFrame, camera: Camera
) -> Observation | None:
    """Return None for an image with no reading."""
    if not frame.depth.size:
        return None
    anchor, position = blocks.anchored(camera.position, "pose")
    pinhole, voxel = camera.native(position), blocks.voxel_in_metres()
    tile_rows, tile_columns = (math.ceil(side / kernels.DEPTH_TILE) for side in camera.shape)
    height, width = tile_rows * kernels.DEPTH_TILE, tile_columns * kernels.DEPTH_TILE
    inverse = call.empty((height + 2, width + 2), np.float32)
    starts = call.empty((tile_rows * tile_columns + 1,), np.int64)
    image = frame.native(call, np.float32, voxel)
    count = call.run(kernels.count_frame_blocks, image, pinhole, blocks.band, inverse, starts)
    if not count:
        _check_not_all_too_far(call, frame, camera)
        return None
    if count > _MOST_LISTED + frame.depth.size:
        _refuse_as_too_large(call, frame, camera, voxel)
    keys = call.empty((count, 3), np.int64)
    listed = kernels.BlockList(starts, count, anchor, keys)
    keys = keys.rows(0, call.run(kernels.list_frame_blocks, inverse, pinhole, blocks.band, listed))
    if len(keys) > _MOST_REACHED:
        _refuse_as_too_large(call, frame, camera, voxel)
    # Only a frame that reaches no more than the blocks around the camera can be too small.
    if len(keys) <= (2 + blocks.band / 2) ** 3:
        _check_not_too_small(call, frame, camera, voxel)

    colors = None if frame.color is None else take_colors(call, frame.color)
    planes = call.empty((camera.shape[0] * width + 1, 4), np.float32)
    call.run(kernels.fit_pixel_planes, inverse, pinhole, blocks.band, colors, planes)

    def fuse(volume: kernels.StoredVolume, update: kernels.Update) -> None:
        call.run(kernels.fuse_frame, volume, update, pinhole, planes, colors is not None)

    return Observation(keys, anchor, colors is not None, fuse)


def _depths_in_metres(call: Call, frame: DepthFrame, camera: Camera) -> np.ndarray:
    on_host = Call(call.device, *frame.arrays, library=NUMPY)
    unmoved = camera._replace(pose=np.eye(4))
    return cloud_of_frame(on_host, frame._replace(color=None), unmoved, np.float64)["z"]


def _in_words(frame: DepthFrame, depths: np.ndarray) -> str:
    return (
        f"with a depth_scale of {frame.depth_scale:g}, depth runs from {depths.min():.4g} to "
        f"{depths.max():.4g} m"
    )


_ADVICE = "If its unit is another, pass depth_scale, the units in a metre: 1000 for millimetres"


def _refuse_as_too_large(call: Call, frame: DepthFrame, camera: Camera, voxel: float) -> NoReturn:
    depths, reach = _depths_in_metres(call, frame, camera), kernels.FARTHEST_LOCAL * voxel
    view = math.degrees(2 * math.atan(camera.shape[1] / 2 / abs(camera.intrinsics[0, 0])))
    if view > _WIDEST_LIKELY_VIEW:
        advice = f"The intrinsics make the view {view:.0f} degrees wide: they must be in pixels"
    else:
        advice = f"{_ADVICE}. Otherwise pass max_depth, or use larger voxels"
    if depths.max() > reach:
        fault = f"a frame with voxels of {voxel:g} m reaches only {reach:.4g} m"
    else:
        fault = f"with voxels of {voxel:g} m that needs over {_MOST_REACHED:,} blocks"
    raise ValueError(f"{_in_words(frame, depths)}, but {fault}. {advice}")


def _check_not_all_too_far(call: Call, frame: DepthFrame, camera: Camera) -> None:
    """Millimetres that are read as metres would all be dropped. A simulator's sky is one depth."""
    depths = _depths_in_metres(call, frame._replace(max_depth=math.inf), camera)
    if len(depths) and _FAR_BEYOND * frame.max_depth < depths.min() < depths.max():
        raise ValueError(
            f"{_in_words(frame, depths)}. All of that is far beyond max_depth, "
            f"{frame.max_depth:g} m. {_ADVICE}"
        )


def _check_not_too_small(call: Call, frame: DepthFrame, camera: Camera, voxel: float) -> None:
    if (depths := _depths_in_metres(call, frame, camera)).max() < voxel:
        raise ValueError(
            f"{_in_words(frame, depths)}. All of that is nearer than voxel_size, {voxel:g} m. "
            f"{_ADVICE}, and 1 for metres"
        )
