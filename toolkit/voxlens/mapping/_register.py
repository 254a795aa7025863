"""`register`: it checks its arguments, prepares the two clouds, and hands them to `_icp.py`."""

from typing import Any

import numpy as np

from voxlens.cloud import Frame, check_one_unit, check_same_place
from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._icp import Settings, align
from voxlens.mapping._map import VoxelMap, read_map
from voxlens.mapping._poses import checked_rigid
from voxlens.mapping._registration import Registration, noting
from voxlens.mapping._scan import Scan, matched_in_kind
from voxlens.mapping._targets import MapTarget, ScanTarget, Target, matched_to_map
from voxlens.mapping._voxels import MapVoxels
from voxlens.runtime import (
    Array,
    Call,
    coordinate_dtype,
    describe_points,
    one_of,
    opaque_to_pytorch,
    positive_number,
    whole_number,
)
from voxlens.runtime.kernels import Metric

METHODS = ("point", "plane", "gicp")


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
        source: (n, 3), (n, 2) or a `PointCloud`. Non-finite points take no part.
        target: likewise, or a `VoxelMap`.
        method: what is minimised: the distance to the partner (`"point"`), to its tangent plane
            (`"plane"`), or between both surfaces (`"gicp"`).
        max_distance: to a partner. The loss is Geman and McClure's, with a third of this as scale.
        initial: a (4, 4) guess, rigid to within 0.001; by default the identity.
        voxel_size: first replaces what is not a map by its centroids. Advised for raw sweeps.
        max_iterations: after these, it gives up with `converged=False`.
        device: where to compute. A map's own is used.

    Returns:
        a `Registration`. A wrong pose, no overlap or an empty cloud gives `converged=False`
        and no error.

    Raises:
        ValueError: `initial` is not rigid; `device` is not the map's; or the clouds have two CRSs,
            or one in degrees or with z in another unit than x, which `to_crs` converts.

    >>> target = np.random.default_rng(0).random((500, 3))
    >>> found = vx.register(target - [0.02, 0.01, 0.03], target, max_distance=0.2)
    >>> found.converged, found.transform[:3, 3].round(3)
    (True, array([0.02, 0.01, 0.03]))
    """
    metric = Metric[one_of(method, "method", METHODS).upper()]
    max_distance = positive_number(max_distance, "max_distance")
    settings = Settings(metric, whole_number(max_iterations, "max_iterations", 1))
    size = None if voxel_size is None else positive_number(voxel_size, "voxel_size")
    if isinstance(initial, Registration):
        raise TypeError("initial is a Registration; expected a matrix, such as its .transform")
    guess = np.eye(4) if initial is None else checked_rigid(initial, "initial")

    if isinstance(target, VoxelMap):
        cloud = _checked_cloud(source, "source")

        def align_to_map(call: Call, voxels: MapVoxels) -> Registration:
            check_same_place(source, voxels.frame, ("source", "the map"))
            check_one_unit(voxels.frame, "the map", "a rigid motion")
            scan = Scan.of(call, cloud, voxels.dtype, size)
            found = _aligned_to_map(scan, voxels, guess, max_distance, settings)
            return noting(found, crs=crs_of_either(source, voxels.frame))

        return read_map(target, align_to_map, cloud, device=device)
    clouds = checked_clouds(source, target)
    call, dtype = Call(device, *clouds), coordinate_dtype(clouds[1])
    moving, fixed = (Scan.of(call, each, dtype, size) for each in clouds)
    found = _aligned(ScanTarget(*matched_in_kind(moving, fixed)), guess, max_distance, settings)
    return noting(found, crs=crs_of_either(source, target))


def _aligned(
    target: Target, guess: np.ndarray, max_distance: float, settings: Settings
) -> Registration:
    pairs = Correspondences(target, max_distance)
    return align(pairs, pairs.pose_of(guess), settings)


def _aligned_to_map(
    scan: Scan, voxels: MapVoxels, guess: np.ndarray, max_distance: float, settings: Settings
) -> Registration:
    """If that fails and the map is too fine for the scan, its points are taken as a cloud."""
    on_map = MapTarget(*matched_to_map(scan, voxels), voxels)
    found = _aligned(on_map, guess, max_distance, settings)
    if found.converged or (scan.scale <= voxels.voxel_size and not on_map.is_sparse(found.fitness)):
        return found
    # The nearest neighbours of a cloud reach further than the normals of a map.
    centre = guess[:3, :3] @ scan.centre + guess[:3, 3]
    around = voxels.points_around(scan.call, centre, scan.extent + 3 * max_distance)
    cloud = Scan.of(scan.call, around, around.dtype, scan.voxel_size)
    return _aligned(ScanTarget(*matched_in_kind(scan, cloud)), guess, max_distance, settings)


def checked_clouds(source: Any, target: Any) -> tuple[Array, Array]:
    """Describe two clouds, if a rigid motion can take one to the other."""
    clouds = _checked_cloud(source, "source"), _checked_cloud(target, "target")
    check_same_place(source, target, ("source", "target"))
    return clouds


def crs_of_either(source: Any, target: Any) -> str | None:
    return Frame.of(source).crs or Frame.of(target).crs


def _checked_cloud(cloud: Any, name: str) -> Array:
    if isinstance(cloud, VoxelMap):
        raise TypeError(f"{name} is a VoxelMap; expected points, such as its .points")
    points = describe_points(cloud, name)
    check_one_unit(cloud, name, "a rigid motion")
    return points
