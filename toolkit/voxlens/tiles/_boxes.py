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


def with_rounding(declared: np.ndarray) -> np.ndarray:
    """Grown a little, since a header's box may be rounded otherwise than its points."""
    return (
        declared + (declared[:, 2:] - declared[:, :2]).max(axis=1, keepdims=True) / 1000 * OUTWARD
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
    return np.flatnonzero(Bounds(*box).covers(points))


def find_strays(points: np.ndarray, buffer: float) -> np.ndarray:
    """The rows of the few finite points that lie far from the rest of their tile.

    A single point at (0, 0) would stretch the tile's box over the whole survey, and make the tile
    a neighbour of all the others. Where many points lie far out, none is a stray.
    """
    finite, no_strays = is_finite(points), np.empty(0, np.intp)
    if not finite.any():
        return no_strays
    sample = points[np.flatnonzero(finite)[:: len(points) // _SAMPLE + 1]].astype(np.float64)
    low, high = np.quantile(sample, (0.05, 0.95), axis=0, method="nearest")
    margin = _STRAY_DISTANCE * max(*(high - low), buffer)
    is_far = np.zeros(len(points), bool)
    for axis, values in enumerate(points.T):
        is_far |= (values < low[axis] - margin) | (values > high[axis] + margin)
    strays = np.flatnonzero(is_far & finite)
    if len(strays) > _MOST_STRAYS or len(distinct_places(points[strays])) > _MOST_STRAY_PLACES:
        return no_strays
    return strays


def distinct_places(points: np.ndarray) -> np.ndarray:
    return np.unique(points[:, :2], axis=0)
