"""`register`: it checks its arguments, prepares the two clouds, and hands them to `_icp.py`."""

from typing import Any

import numpy as np

from voxlens.cloud import check_one_unit, check_same_place
from voxlens.mapping._correspondences import MapTarget, PointTarget, Source
from voxlens.mapping._icp import Registration, Settings, align
from voxlens.mapping._map import VoxelMap, read_map
from voxlens.mapping._voxels import MapVoxels
from voxlens.runtime import (
    Array,
    Call,
    coordinate_dtype,
    describe_points,
    finite_numbers,
    one_of,
    opaque_to_pytorch,
    positive_number,
    whole_number,
)
from voxlens.runtime.kernels import Metric
from voxlens.voxels import centroids_of

METHODS = ("point", "plane", "gicp")
# The neighbours for a normal. A raw sweep needs more, to reach the next ring of the lidar.
_NEIGHBORS_IF_THINNED, _NEIGHBORS = 10, 32
_RIGID_TOLERANCE = 1e-3


@opaque_to_pytorch
def register(
    source: Any,
    target: Any,
    *,
    method: str = "plane",
    max_distance: float,
    initial: Any = None,
    voxel_size: float | None = None,
    max_iterations: int = 200,
    device: Any = None,
) -> Registration:
    """The rigid motion that lays `source` on `target`, with the same bits on every run.

    Args:
        source: (n, 3), or a `PointCloud`. Non-finite points take no part.
        target: likewise, or a `VoxelMap`, where partners are as in its `nearest`.
        method: what is minimised: the distance to the partner (`"point"`), to its tangent plane
            (`"plane"`), or between both surfaces (`"gicp"`).
        max_distance: to a partner. The loss is Geman and McClure's, with a third of this as scale.
        initial: a rigid (4, 4) guess; by default the identity.
        voxel_size: first replaces what is not a map by its centroids. Advised for raw sweeps.
        max_iterations: after these, it gives up with `converged=False`.
        device: where to compute. A map's own is used.

    Returns:
        a `Registration`. No overlap, or an empty cloud, gives `converged=False` and no error.

    Raises:
        ValueError: `initial` is not rigid; `device` is not the map's; or the clouds have two CRSs,
            or one in degrees or with z in another unit than x, which `to_crs` converts.

    >>> target = np.random.default_rng(0).random((500, 3))
    >>> found = vx.register(target - [0.02, 0.01, 0.03], target, max_distance=0.2)
    >>> found.converged, found.transform[:3, 3].round(3)
    (True, array([0.02, 0.01, 0.03]))
    """
    settings = Settings(
        Metric[one_of(method, "method", METHODS).upper()],
        positive_number(max_distance, "max_distance"),
        whole_number(max_iterations, "max_iterations", 1),
    )
    size = None if voxel_size is None else positive_number(voxel_size, "voxel_size")
    k = _NEIGHBORS if size is None else _NEIGHBORS_IF_THINNED
    guess = np.eye(4) if initial is None else checked_rigid(initial, "initial")
    moving = describe_points(source, "source", dims=3)
    check_one_unit(source, "source", "a rigid motion")

    def align_to_map(call: Call, voxels: MapVoxels) -> Registration:
        check_same_place(source, voxels.frame, ("source", "the map"))
        check_one_unit(voxels.frame, "the map", "a rigid motion")
        centred = Source(call, _thinned(call, moving, size), voxels.dtype, k)
        return align(call, centred, MapTarget(call, voxels, centred), guess, settings)

    if isinstance(target, VoxelMap):
        return read_map(target, align_to_map, moving, device=device)
    fixed = describe_points(target, "target", dims=3)
    check_same_place(source, target, ("source", "target"))
    check_one_unit(target, "target", "a rigid motion")
    call = Call(device, moving, fixed)
    points = _thinned(call, fixed, size)
    centred = Source(call, _thinned(call, moving, size), points.dtype, k)
    return align(call, centred, PointTarget(call, points, centred, k), guess, settings)


def checked_rigid(transform: Any, name: str) -> np.ndarray:
    """Check that a (4, 4) matrix is nearly a rigid motion, and return the nearest exact one."""
    matrix = finite_numbers(transform, name, (4, 4))
    left, singular_values, right = np.linalg.svd(matrix[:3, :3])
    errors = [*(singular_values - 1), *(matrix[3] - [0, 0, 0, 1])]
    if max(map(abs, errors)) > _RIGID_TOLERANCE or np.linalg.det(matrix[:3, :3]) < 0:
        raise ValueError(
            f"{name} is {matrix.tolist()}; expected a rotation and a shift above [0, 0, 0, 1]"
        )
    # Without this, poses that are multiplied frame after frame drift ever further from rotations.
    matrix[:3, :3], matrix[3] = left @ right, (0, 0, 0, 1)
    return matrix


def _thinned(call: Call, cloud: Array, voxel_size: float | None) -> Array:
    points = call.take(cloud, coordinate_dtype(cloud))
    return points if voxel_size is None else centroids_of(call, points, voxel_size)
