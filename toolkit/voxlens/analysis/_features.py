"""Normals, and features of the covariance."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from voxlens.analysis._neighborhoods import Neighborhoods, descriptions, neighborhoods
from voxlens.cloud import scanner_positions, z_scale
from voxlens.neighbors import checked_k, checked_radius, inclusive_bound
from voxlens.runtime import (
    Array,
    Call,
    finite_numbers,
    kernels,
    one_of,
    opaque_to_pytorch,
)

FEATURES = (
    "linearity",
    "planarity",
    "sphericity",
    "anisotropy",
    "surface_variation",
    "verticality",
    "eigenvalues",
    "normals",
    "count",
)


@opaque_to_pytorch
def normals(
    points: Any,
    k: int | None = 16,
    *,
    radius: float = math.inf,
    toward: Any = None,
    splits: Any = None,
    device: Any = None,
) -> Any:
    """The normals of the planes that best fit each point's neighbourhood.

    Args:
        points: (n, 3).
        k: a neighbourhood is a point's k nearest, itself included; at most 256. None takes all
            within `radius`.
        radius: points further away are left out.
        toward: a viewpoint (3,) that the normals face, such as the scanner, or (B, 3) for the
            clouds of a batch. By default each faces its own scanner where the cloud
            [knows it](neighborhoods.md#which-way-normals-face), and else has z >= 0.

    Returns:
        (n, 3) unit vectors. One is NaN where the neighbourhood has fewer than three distinct
        points. On an exact line it is the direction across the line that is nearest to z.

    Raises:
        ValueError: `k` is None and `radius` is inf.

    >>> vx.normals([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]], toward=[0, 0, -5])[0]
    array([ 0.,  0., -1.])
    """
    return _described(points, k, radius, ["normals"], toward, splits, device)["normals"]


@opaque_to_pytorch
def features(
    points: Any,
    k: int | None = 16,
    *,
    radius: float = math.inf,
    names: str | Iterable[str] | None = None,
    splits: Any = None,
    device: Any = None,
) -> dict[str, Any]:
    """Each neighbourhood's shape, from the eigenvalues a >= b >= c of its covariance.

    The covariance is divided by the count, and the definitions are CloudCompare's:

    | name | value |
    | --- | --- |
    | `linearity`, `planarity`, `sphericity` | (a - b) / a, (b - c) / a, c / a |
    | `anisotropy`, `surface_variation` | (a - c) / a, c / (a + b + c) |
    | `verticality` | 1 less the size of the normal's z |
    | `eigenvalues`, `normals` | (n, 3): a, b and c; as `vx.normals` |
    | `count` | int32: the points in the neighbourhood |

    Args:
        points: (n, 3).
        k: as in `normals`. So is `radius`.
        names: one of these names, or several. By default all.

    Returns:
        a dict of those arrays, by name. The ratios are NaN where all the neighbours coincide.

    Raises:
        ValueError: `k` is None and `radius` is inf.

    >>> vx.features([[0.0, 0, 0], [1, 0, 0], [2, 0, 0]], names=["linearity", "count"])
    {'linearity': array([1., 1., 1.]), 'count': array([3, 3, 3], dtype=int32)}
    """
    if not isinstance(names, Iterable | None):
        raise TypeError(f"names is {names!r}; expected some of {', '.join(FEATURES)}")
    wanted = FEATURES if names is None else [names] if isinstance(names, str) else names
    checked = [one_of(name, "an entry of names", FEATURES) for name in wanted]
    return _described(points, k, radius, checked, None, splits, device)


def _described(
    points: Any, k: Any, radius: Any, names: list[str], toward: Any, splits: Any, device: Any
) -> dict[str, Any]:
    k, radius = None if k is None else checked_k(k), checked_radius(radius)
    if k is None and radius == math.inf:
        raise ValueError("k is None and radius is inf, so each neighbourhood is the whole cloud")
    call, cloud = neighborhoods(points, splits, device, dims=3)
    rows, dtype = cloud.points.batch.rows, cloud.forest.type
    facing = _viewpoints(call, toward, cloud.points.batch.clouds, dtype, z_scale(points))
    arrays = {
        name: call.result(
            (rows, 3) if name in ("eigenvalues", "normals") else (rows,),
            np.int32 if name == "count" else dtype,
        )
        for name in names
    }
    out = descriptions(**arrays)
    bound = inclusive_bound(radius, dtype)
    if k is None:
        call.run(kernels.describe_within, *cloud, bound, facing, out)
    else:
        call.run(kernels.describe_nearest, *cloud, bound, k, facing, out)
    results = {name: call.give(array) for name, array in arrays.items()}
    if "normals" in results and toward is None:
        _face_scanners(results["normals"], points)
    return results


def _face_scanners(normals: np.ndarray, cloud: Any) -> None:
    if (scanners := scanner_positions(cloud)) is not None:
        to_scanner = (scanners - cloud.points) * [1, 1, z_scale(cloud)]
        normals[np.einsum("ij,ij->i", normals, to_scanner) < 0] *= -1


def nearest_shapes(
    call: Call, cloud: Neighborhoods, k: int, plane_normal: Array | None = None
) -> tuple[Array, Array]:
    """The normals and eigenvalues of `features`, left on the device.

    With the normal of a plane that holds all the points, they are those of walls that stand on it.
    """
    shape, dtype = (cloud.points.batch.rows, 3), cloud.forest.type
    normals, eigenvalues = call.empty(shape, dtype), call.empty(shape, dtype)
    out = descriptions(normals=normals, eigenvalues=eigenvalues, plane_normal=plane_normal)
    call.run(kernels.describe_nearest, *cloud, math.inf, k, kernels.Viewpoints(None, False), out)
    return normals, eigenvalues


def _viewpoints(
    call: Call, toward: Any, clouds: int, dtype: np.dtype, z_scale: float
) -> kernels.Viewpoints:
    if toward is None:
        return kernels.Viewpoints(None, False)
    places = (finite_numbers(toward, "toward", (3,), (clouds, 3)) * [1, 1, z_scale]).astype(dtype)
    return kernels.Viewpoints(call.take(Array.from_numpy(places)), places.ndim == 2)
