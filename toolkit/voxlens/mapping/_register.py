"""Rigid registration by iterated closest points."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlens.cloud import check_one_unit, check_same_place
from voxlens.mapping._map import VoxelMap
from voxlens.mapping._pairs import MapTarget, Pairs, PointTarget, Pose, Source
from voxlens.mapping._steps import ALL_MOTIONS, Equations, rotation_by
from voxlens.runtime import (
    Array,
    Call,
    choose_device,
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
# For a normal. In a raw sweep, it takes this many to reach the next ring.
_NEIGHBORS_IF_THINNED, _NEIGHBORS = 10, 32
# Of max_distance, or of the source's size if that is less. Point to point creeps up on its answer.
_TOLERANCES = {Metric.POINT: 2e-4, Metric.PLANE: 1e-3, Metric.GICP: 1e-3}
# A motion is free if it slides along the surfaces, with less than this share across them.
_LEAST_AGREEMENT = 0.004


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register` found.

    Attributes:
        transform: (4, 4) float64, from the source to the target.
        rmse: of the distances between partners, or 0 where there are none.
        fitness: the share of the source's points, after thinning, that have a partner.
        iterations: the steps taken.
        converged: whether the steps came to rest, and the surfaces hold every motion.
        free_motions: how many of the six they do not hold: 3 for a plane, 1 for a corridor, 6
            without overlap. Along those, `transform` is still `initial`.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    transform: Any
    rmse: float
    fitness: float
    iterations: int
    converged: bool
    free_motions: int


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
    metric = Metric[one_of(method, "method", METHODS).upper()]
    reach = positive_number(max_distance, "max_distance")
    size = None if voxel_size is None else positive_number(voxel_size, "voxel_size")
    settings = metric, reach, _rigid(initial), whole_number(max_iterations, "max_iterations", 1)
    k = _NEIGHBORS if size is None else _NEIGHBORS_IF_THINNED
    moving = describe_points(source, "source", dims=3)
    check_one_unit(source, "source", "a rigid motion")
    if isinstance(target, VoxelMap):
        with target._lock:
            check_same_place(source, target._frame, ("source", "the map"))
            check_one_unit(target._frame, "the map", "a rigid motion")
            call, voxels = target._opened(moving)
            if device is not None and choose_device(device) != call.device and target._device:
                raise ValueError(f"device is {device}, but the map lives on {call.device}")
            ours = Source(call, _thinned(call, moving, size), voxels.dtype, k)
            return _align(call, ours, MapTarget(call, voxels, ours), *settings)
    fixed = describe_points(target, "target", dims=3)
    check_same_place(source, target, ("source", "target"))
    check_one_unit(target, "target", "a rigid motion")
    call = Call(device, moving, fixed)
    points = _thinned(call, fixed, size)
    ours = Source(call, _thinned(call, moving, size), points.dtype, k)
    return _align(call, ours, PointTarget(call, points, ours, k), *settings)


def _rigid(initial: Any) -> np.ndarray:
    if initial is None:
        return np.eye(4)
    matrix = finite_numbers(initial, "initial", (4, 4))
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    errors = [*(stretches - 1), *(matrix[3] - [0, 0, 0, 1])]
    if max(map(abs, errors)) > 1e-3 or np.linalg.det(matrix[:3, :3]) < 0:
        raise ValueError(
            f"initial is {matrix.tolist()}; expected a rotation and a shift above [0, 0, 0, 1]"
        )
    # Poses that are multiplied frame after frame drift from being rotations, ever faster.
    matrix[:3, :3], matrix[3] = left @ right, (0, 0, 0, 1)
    return matrix


def _thinned(call: Call, cloud: Array, voxel_size: float | None) -> Array:
    points = call.take(cloud, coordinate_dtype(cloud))
    return points if voxel_size is None else centroids_of(call, points, voxel_size)


def _align(
    call: Call,
    source: Source,
    target: PointTarget | MapTarget,
    metric: Metric,
    max_distance: float,
    initial: np.ndarray,
    max_iterations: int,
) -> Registration:
    pairs = Pairs(call, source, target, max_distance)
    start = Pose(initial[:3, :3], initial[:3, :3] @ source.centre + initial[:3, 3])
    tolerance = _TOLERANCES[metric] * min(max_distance, source.size or max_distance)
    limits = tolerance, max_distance, max_iterations
    pose, steps, at_rest = _descend(pairs, metric, start, ALL_MOTIONS, *limits)

    # The normals of the two sides have independent noise, which cancels in their product.
    sums = pairs.sums(pose, Metric.AGREEMENT)
    held = ALL_MOTIONS[:, :0]
    if equations := Equations.of(sums):
        motions, shares = equations.modes(ALL_MOTIONS)
        held = motions[:, shares > _LEAST_AGREEMENT]
    if free := 6 - held.shape[1]:
        pose, steps, _ = _descend(pairs, metric, start, held, *limits)
        sums = pairs.sums(pose, Metric.POINT)

    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = pose.rotation, pose.centre - pose.rotation @ source.centre
    partnered, squares = sums[-2:].tolist()
    return Registration(
        call.export(Array.from_numpy(transform)) if call.device.has_float64 else transform,
        math.sqrt(squares / max(partnered, 1)),
        partnered / max(source.finite, 1),
        steps,
        at_rest and not free,
        free,
    )


def _descend(
    pairs: Pairs,
    metric: Metric,
    pose: Pose,
    allowed: np.ndarray,
    tolerance: float,
    longest: float,
    most: int,
) -> tuple[Pose, int, bool]:
    """Gauss-Newton steps: where they end, how many they were, and whether they came to rest."""
    # Point to point, each partner holds its point back, so steps fall short and can be stretched.
    last, stride, widest = np.zeros(6), 1.0, 4.0 if metric == Metric.POINT else 1.0
    for taken in range(most):
        if not allowed.size or not (equations := Equations.of(pairs.sums(pose, metric))):
            return pose, taken, False
        step = equations.step(allowed)
        # Partners can swap back and forth for ever, so each reversal shortens the stride.
        turned_back = step @ equations.travel @ last < 0
        stride = stride / 2 if turned_back else min(stride * 1.5, widest) if taken else stride
        length = stride * math.sqrt(max(step @ equations.travel @ step, 0))
        last = step * stride * longest / max(length, longest)
        pose = Pose(rotation_by(last[:3]) @ pose.rotation, pose.centre + last[3:])
        if length <= tolerance:
            return pose, taken + 1, True
    return pose, most, False
