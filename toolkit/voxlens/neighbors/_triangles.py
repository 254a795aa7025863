"""The Delaunay triangle around each query, found with no triangulation."""

import math
from typing import Any

import numpy as np

from voxlens.neighbors._forest import Forest, Queries, inclusive_bound
from voxlens.neighbors._search import checked_radius, prepared
from voxlens.runtime import Array, Call, kernels, opaque_to_pytorch


@opaque_to_pytorch
def triangles(
    points: Any,
    queries: Any,
    *,
    radius: float = math.inf,
    splits: Any = None,
    query_splits: Any = None,
    device: Any = None,
) -> tuple[Any, Any]:
    """The corners of the Delaunay triangle around each query, and their barycentric weights.

    A query on an edge or a corner is inside. Where it has a choice of triangles, as on a lattice,
    the choice does not depend on the order of the rows. Of copies of a point, the first is taken.

    Args:
        points: (n, 2). The queries are (m, 2).
        radius: only the points this near to a query are triangulated for it.

    Returns:
        `(weights, indices)`, each (m, 3), anticlockwise from the corner with the least x. They are
        NaN and -1 where no three points surround the query, or all lie on one line.

    >>> vx.triangles([[0.0, 0], [4, 0], [0, 4], [9, 9]], [[1.0, 2], [-1, 0]])
    (array([[0.25, 0.25, 0.5 ],
           [ nan,  nan,  nan]]), array([[ 0,  1,  2],
           [-1, -1, -1]], dtype=int32))
    """
    radius = checked_radius(radius)
    call, forest, asking, _ = prepared(
        points, queries, 3, splits, query_splits, device, planar=True
    )
    indices, weights = corners_and_weights(call, forest, asking, radius, result=True)
    return call.give(weights), call.give(indices)


def corners_and_weights(
    call: Call, forest: Forest, queries: Queries, radius: float, *, result: bool = False
) -> tuple[Array, Array]:
    """Return each query's triangle and weights. The forest must be built with `needs_tree`."""
    allocate, shape = call.result if result else call.empty, (queries.batch.rows, 3)
    asking, bound = forest.ordered(call, queries), inclusive_bound(radius, forest.dtype)
    indices, weights = allocate(shape, np.int32), allocate(shape, forest.dtype)
    call.run(kernels.triangles, forest.native, asking, bound, weights, indices)
    return indices, weights
