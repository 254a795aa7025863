"""The evidence for a height: the ground points that give a point its level."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import metres_per_unit, upward, z_scale
from voxlens.jobs._evidence import Column, Evidence, Histogram, Scatter, Strong, Words
from voxlens.jobs._explain import neighbor_columns
from voxlens.jobs._numbers import number
from voxlens.jobs._result import Neighbors, Result
from voxlens.neighbors import NeighborIndex, neighbor_weights, triangles
from voxlens.runtime import counted
from voxlens.survey import BLEND_K, BLEND_POWER, RADIUS, classified_ground

GROUND_CLASSES = "the file's classes 2, 8 and 9"


class _Support(NamedTuple):
    """The corners of the triangle under a point, or else the ground points that are blended."""

    near: Neighbors
    levels: np.ndarray
    weights: np.ndarray
    is_triangle: bool

    @property
    def level(self) -> float:
        return float(self.weights @ self.levels) if len(self.levels) else np.nan


def explain_height(result: Result, point: int) -> Evidence:
    k, power, radius = (result.arguments[name] for name in ("k", "power", "radius"))
    around, is_linear = _ground_around(result, point, radius), k is None and power is None
    triangle = _triangle(result, point, around) if is_linear else None
    support = triangle or _blend(result, point, around, k, power)
    about_point: Words
    if len(support.levels):
        method = f"the blend of the nearest {counted(len(support.levels), 'ground point')}"
        if support.is_triangle:
            method = "linear over a triangle of ground points"
        about_point = [
            "is ",
            *_above_or_below(result.values[point], result.height_unit),
            f" the ground. Its own level is {number(result.cloud.points[point, 2])}, and the "
            f"ground's is {number(support.level)}: {method}, up to "
            f"{number(support.near.distances.max(), 3)} {result.unit} to the side.",
        ]
        if is_linear and not support.is_triangle:
            about_point.append(" No triangle of ground points surrounds it.")
    else:
        reason = f": no ground lies within {radius:.3g} {result.unit} to the side."
        about_point = ["has ", Strong("no height"), reason]
    return _evidence(result, point, support, about_point)


def height_of(result: Result, point: int) -> float:
    """Return one point's `height_above_ground`, with that function's defaults."""
    around = _ground_around(result, point, RADIUS / metres_per_unit(result.cloud)[0])
    support = _triangle(result, point, around) or _blend(result, point, around, None, None)
    return _height_over(result, point, support)


def _describe_used_ground(result: Result) -> str:
    source = GROUND_CLASSES
    if classified_ground(result.cloud) is None:
        source = "found with these parameters"
    return f"The ground is {source}: {result.share(_ground_mask(result).sum())}."


def _above_or_below(height: float, unit: str) -> Words:
    return [Strong(number(abs(height), 3)), f" {unit} {'below' if height < 0 else 'above'}"]


def _height_over(result: Result, point: int, support: _Support) -> float:
    return upward(result.cloud) * (result.cloud.points[point, 2] - support.level)


def _evidence(result: Result, point: int, support: _Support, about_point: Words) -> Evidence:
    """Add the marks, charts and table to the words."""
    about_scan, heights = result.once(_describe_used_ground), result.values[result.sample]
    near, unit, height = support.near, result.height_unit, _height_over(result, point, support)
    corners, lines = result.points[near.rows], []
    if len(near.rows):
        drop = (result.cloud.points[point, 2] - support.level) * z_scale(result.cloud)
        foot = result.points[point] - drop * result.up
        lines = [np.array([end, foot]) for end in (result.points[point], *corners)]
    below = Scatter(
        "The ground points below",
        f"to the side ({result.unit})",
        f"above the ground ({unit})",
        x=near.distances,
        y=upward(result.cloud) * (support.levels - support.level),
        levels={"the ground": 0.0},
        own=(0, height),
    )
    return Evidence(
        about_point,
        about_scan,
        near.rows,
        spokes=False,
        lines=lines,
        face=corners if support.is_triangle else None,
        charts=[below, Histogram(f"height above ground ({unit})", heights, {"this point": height})],
        columns=[
            *neighbor_columns(near, result.unit),
            Column(f"level ({unit})", support.levels),
            Column("weight", support.weights, is_share=True),
        ],
    )


def _ground_mask(result: Result) -> np.ndarray:
    """Return the ground that the job was given, or else the ground that it found."""
    return result.values if result.ground is None else result.ground


def _ground_index(result: Result) -> tuple[np.ndarray, NeighborIndex]:
    rows = np.flatnonzero(_ground_mask(result))
    return rows, NeighborIndex(_xy(result, rows), device=result.device)


def _xy(result: Result, rows: np.ndarray | list[int]) -> np.ndarray:
    return result.cloud.points[rows, :2].astype(np.float64)


def _ground_around(result: Result, point: int, radius: float) -> Neighbors:
    """Return the ground points within a radius in x and y."""
    rows, index = result.once(_ground_index)
    distances, found, _ = index.radius(_xy(result, [point]), radius)
    return Neighbors(rows[found], distances)


def _triangle(result: Result, point: int, around: Neighbors) -> _Support | None:
    places, z = _xy(result, around.rows), result.cloud.points[around.rows, 2].astype(np.float64)
    (weights,), (corners,) = triangles(places, _xy(result, [point]), device=result.device)
    if corners[0] < 0:
        return None
    # Points in one place make one corner, at their mean height.
    levels = [z[(places == places[corner]).all(axis=1)].mean() for corner in corners]
    near = Neighbors(around.rows[corners], around.distances[corners])
    return _Support(near, np.array(levels), weights, is_triangle=True)


def _blend(
    result: Result, point: int, around: Neighbors, k: int | None, power: float | None
) -> _Support:
    near = around.first(k or BLEND_K)
    weights = np.zeros(len(near.rows))
    if len(weights):
        places, power = _xy(result, near.rows), BLEND_POWER if power is None else power
        (order,), (shares,) = neighbor_weights(
            places, _xy(result, [point]), len(places), power, float
        )
        weights[order] = shares
    levels = result.cloud.points[near.rows, 2].astype(np.float64)
    return _Support(near, levels, weights, is_triangle=False)
