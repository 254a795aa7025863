"""The evidence for a job that defines none, and the parts that all evidence is made of."""

import math
from collections.abc import Mapping

import numpy as np

from voxlens.jobs._evidence import Column, Evidence, Histogram, Scatter, Strong, Words
from voxlens.jobs._numbers import number
from voxlens.jobs._result import Neighbors, Result
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.runtime import counted

_NEIGHBORS_SHOWN = 16  # where a job's reach is not a number of points
_ANGLES = np.linspace(0, 2 * np.pi, 49)
CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def evidence_for(result: Result, point: int) -> Evidence:
    """Explain the result of a point that is finite and not withheld."""
    return (result.layer.explain or _explain_by_value)(result, point)


def _explain_by_value(result: Result, point: int) -> Evidence:
    """Show the point's value beside those of its nearest points, and of the whole scan."""
    name, value = result.layer.name, result.values[point]
    about_point: Words = [f"has {name} = ", Strong(number(value)), "."]
    if not result.takes_part[point]:
        return Evidence([*about_point, " Its class or its return leaves it out of this job."])
    near = _nearest_in_reach(result, point)
    about_point.append(
        f" The table has the nearest {counted(len(near.rows), 'point')}, itself included, within "
        f"{number(near.distances[-1], 3)} {result.unit}."
    )
    about_scan = ""
    charts: list[Scatter | Histogram] = [distances_by_rank(near, result.unit, {})]
    if result.values.ndim == 1 and result.values.dtype == bool:
        about_scan = f"It is true for {result.share(result.marked_count)}."
    elif result.values.ndim == 1 and result.values.dtype.kind in "iuf":
        charts.append(Histogram(name, result.values[result.sample], {"this point": value}))
    columns = [*neighbor_columns(near, result.unit), Column(name, result.values[near.rows])]
    return Evidence(about_point, about_scan, near.rows, charts=charts, columns=columns)


def _nearest_in_reach(result: Result, point: int) -> Neighbors:
    k, radius = _NEIGHBORS_SHOWN, math.inf
    if result.job.reach:
        reach = result.job.reach(result.cloud, **result.arguments)
        if reach.neighbors:
            k = min(reach.neighbors, MOST_NEIGHBORS)
        else:
            radius = reach.distance
    return result.nearest(point, k, radius)


def distances_by_rank(near: Neighbors, unit: str, levels: Mapping[str, float]) -> Scatter:
    ranks = np.arange(len(near.rows)) + 1
    title = "The nearest points"
    return Scatter(title, "rank", f"distance ({unit})", ranks, near.distances, levels)


def neighbor_columns(near: Neighbors, unit: str) -> list[Column]:
    return [
        Column("#", np.arange(len(near.rows)) + 1),
        Column("point", near.rows),
        Column(f"distance ({unit})", near.distances),
    ]


def sphere_outline(center: np.ndarray, radius: float) -> list[np.ndarray]:
    """Return a circle in each plane of two axes."""
    axes = np.eye(len(center))
    return [center + radius * CIRCLE @ axes[[axis - 1, axis]] for axis in range(len(center))]
