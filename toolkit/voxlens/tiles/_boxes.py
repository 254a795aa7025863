"""The extents of tiles, as an array with a row of xmin, ymin, xmax and ymax for each.

A tile that has no extent has a row of NaN, which meets nothing.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from voxlens.cloud import Bounds, is_finite
from voxlens.io import format_of, info
from voxlens.tiles._reading import Tile

OUTWARD = np.array([-1, -1, 1, 1])  # the direction in which each edge moves when a box grows

_SAMPLE = 10_000
_STRAY_DISTANCE = 4  # in widths of the box that holds most of a tile
_MOST_STRAYS, _MOST_STRAY_PLACES = 10_000, 32


def as_boxes(boxes: Iterable[Any]) -> np.ndarray:
    return np.array([box or [np.nan] * 4 for box in boxes], np.float64).reshape(-1, 4)


def declared_boxes(tiles: list[Tile]) -> np.ndarray:
    """What the headers say. Only LAS has a box there, and it may be stale."""
    return as_boxes(
        info(tile.path).bounds if format_of(tile.path).name == "LAS" else None for tile in tiles
    )


def meeting(boxes: np.ndarray, box: Any) -> np.ndarray:
    """The numbers of the boxes that overlap or touch `box`."""
    return np.flatnonzero(((boxes[:, :2] <= box[2:]) & (boxes[:, 2:] >= box[:2])).all(axis=1))


def contains(outer: Any, inner: Any) -> np.ndarray:
    """Either may be one box or several."""
    return (np.subtract(outer, inner) * OUTWARD >= 0).all(axis=-1)


def overlap(first: Any, second: Any) -> np.ndarray:
    return np.concatenate([np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])])


def boxes_around(places: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
    return np.tile(places[:, :2].astype(np.float64), 2) + np.reshape(radii, (-1, 1)) * OUTWARD


def union(boxes: np.ndarray) -> Bounds:
    return Bounds(*np.nanmin(boxes[:, :2], axis=0), *np.nanmax(boxes[:, 2:], axis=0))


def gaps(first: Any, second: Any) -> np.ndarray:
    """The distances between boxes. Either may be one box or several."""
    first, second = np.asarray(first), np.asarray(second)
    apart = np.maximum(first[..., :2] - second[..., 2:], second[..., :2] - first[..., 2:])
    return np.linalg.norm(np.maximum(apart, 0), axis=-1)


def rows_in(points: np.ndarray, box: Any) -> np.ndarray:
    xmin, ymin, xmax, ymax = np.asarray(box, np.float64)  # so that float32 does not round them
    x, y = points[:, 0], points[:, 1]
    return np.flatnonzero((xmin <= x) & (x <= xmax) & (ymin <= y) & (y <= ymax))


def box_and_strays(points: np.ndarray, buffer: float) -> tuple[Bounds | None, np.ndarray]:
    """A tile's box, and the rows of the few finite points that lie far outside it.

    A single point at (0, 0) would stretch the box over the whole survey, and make the tile a
    neighbour of all the others. Where many points lie far out, they are part of the box.
    """
    finite = is_finite(points)
    box, no_strays = Bounds.of(points, finite), np.empty(0, np.intp)
    if not box:
        return None, no_strays
    sample = np.flatnonzero(finite)[:: len(points) // _SAMPLE + 1]
    low, high = np.quantile(points[sample, :2], (0.05, 0.95), axis=0, method="nearest").tolist()
    width = max(high[0] - low[0], high[1] - low[1], buffer)
    fence = Bounds(*low, *high).grown(_STRAY_DISTANCE * width)
    if contains(fence, box):
        return box, no_strays
    inside = fence.holds(points)
    strays = np.flatnonzero(finite & ~inside)
    if len(strays) > _MOST_STRAYS or len(distinct_places(points[strays])) > _MOST_STRAY_PLACES:
        return box, no_strays
    return Bounds.of(points, inside), strays


def distinct_places(points: np.ndarray) -> np.ndarray:
    return np.unique(points[:, :2], axis=0)
