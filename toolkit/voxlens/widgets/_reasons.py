"""Why a point has the result that it has: words, marks, two charts and a table."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np
from markupsafe import escape

from voxlens.cloud import upward, z_scale
from voxlens.inspection import (
    UP_AXES,
    Analysis,
    Clusters,
    Ground,
    Height,
    Near,
    Outliers,
    Shape,
    Support,
    Terrain,
    sample_rows,
)
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.plot import beside_levels, value_histogram
from voxlens.runtime import counted
from voxlens.widgets._html import bold, share_bar
from voxlens.widgets._numbers import column, number
from voxlens.widgets._scene import Marks

_FORMULAS = {
    "linearity": "(a - b) / a",
    "planarity": "(b - c) / a",
    "sphericity": "c / a",
    "anisotropy": "(a - c) / a",
    "surface_variation": "c / (a + b + c)",
    "verticality": "1 less the upward part of the plane's normal",
    "count": "the number of those points",
    "normals": "the direction in which they spread least",
}
_SQUARE = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])
_CIRCLE = np.exp(2j * np.pi * np.arange(49) / 48).view(float).reshape(-1, 2)
_MOST_CHARTED = 200_000
_GROUND_CLASSES = "the file's classes 2, 8 and 9"


class Reasons(NamedTuple):
    """`own` is of the point, and `overall` of the scan."""

    own: str
    overall: str
    marks: Marks
    charts: tuple[Callable[..., Any], Callable[..., Any]]
    columns: list[tuple[str, Sequence[str]]]


@singledispatch
def reasons(analysis: Analysis, point: int) -> Reasons:
    """For a finite point that is not withheld."""
    raise NotImplementedError


@reasons.register
def _shape(shape: Shape, point: int) -> Reasons:
    near, unit, value = shape.near(point), _unit(shape), shape.values[point]
    middle, variances, axes = shape.plane(near.rows)
    offsets, own = (
        (shape.points[near.rows] - middle) @ axes.T,
        (shape.points[point] - middle) @ axes.T,
    )
    normal, found = shape.name == "normals", np.isfinite(value).all()
    name = "normal" if normal else shape.name
    neighbors = f"{counted(len(near.rows), 'point')}, itself included,"
    neighbors += f" within {number(near.distances[-1], 3)} {unit}"
    if found:
        shown = column(value[None], 3)[0] if normal else number(value, 3)
        said = (
            f"has {'the ' * normal}{name} {bold(shown)}. Its neighbourhood is {neighbors}, which "
            f"lie {number(variances[2] ** 0.5, 3)} {unit} (RMS) from their plane. Their variances "
            f"are a = {variances[0]:.3g}, b = {variances[1]:.3g} and c = {variances[2]:.3g}, and "
            f"the {name} is {_FORMULAS[shape.name]}."
        )
    else:
        said = f"has {bold(f'no {name}')}: its {neighbors} are at fewer than three places."
    values, label = _sample(shape.values), name
    if normal:
        up = np.array(UP_AXES[shape.owner.up][2])
        values, value = (np.degrees(np.arccos(np.abs(v @ up).clip(max=1))) for v in (values, value))
        label = "tilt of the plane (°)"
    lacking = (
        int(np.isnan(shape.values.reshape(len(shape.values), -1)[:, 0]).sum()) - shape.scan.left_out
    )
    overall = f"Points without a {name}: {lacking:,}. Raise k or the radius." * (lacking > 0)
    reach = float(np.abs(offsets).max())
    marks = _marks(shape, point, near)
    if found and len(near.rows) > 2:
        pole = middle + np.outer((0, reach), axes[2] * (np.sign(axes[2, 2]) or 1))
        marks = marks._replace(lines=[pole], face=middle + reach * _SQUARE @ axes[:2])
    words = "The neighbours, edge on", f"along the plane ({unit})", f"from the plane ({unit})"
    edge_on = words, offsets[:, 0], offsets[:, 2], {"their plane": 0.0}, (own[0], own[2])
    charts = (
        partial(beside_levels, *edge_on, least_height=reach),
        partial(value_histogram, ("All points", label, "count"), values, {"this point": value}),
    )
    columns = [*_columns(near, unit), (f"from the plane ({unit})", column(offsets[:, 2], 3))]
    return Reasons(said, overall, marks, charts, columns)


@reasons.register
def _outliers(found: Outliers, point: int) -> Reasons:
    near, unit, own = found.near(point), _unit(found), found.distances[point]
    verdict, side = ("an outlier", "over") if found.values[point] else ("no outlier", "within")
    shown, threshold, mean, deviation = column(
        [own, found.threshold, found.mean, found.deviation], 3, least=True
    )
    said = (
        f"is {bold(verdict)}: its mean distance to the nearest {counted(len(near.rows), 'point')} "
        f"is {bold(shown)} {unit}, {side} the threshold of {bold(threshold)}. That is the "
        f"cloud's mean, {mean}, and {found.parameters.sigmas:g} deviations of {deviation}."
    )
    count = int((found.values & np.isfinite(found.distances)).sum())
    levels = {"threshold": found.threshold, "their mean": own}
    words = "All points", f"mean distance ({unit})", "count"
    marks = {"threshold": found.threshold, "this point": own}
    charts = _by_rank(near, unit, levels), partial(value_histogram, words, found.distances, marks)
    overall = f"Outliers: {_share(count, found)}."
    return Reasons(said, overall, _marks(found, point, near), charts, _columns(near, unit))


@reasons.register
def _clusters(found: Clusters, point: int) -> Reasons:
    label, unit, needed = found.values[point], _unit(found), found.parameters.min_points
    count, sizes = int(found.counts([point])[0]), found.sizes
    near = found.near(point, min(max(count + 3, needed), MOST_NEIGHBORS))
    has = f"has {counted(count, 'point')} within {found.radius:g} {unit}, itself included"
    if label < 0:
        said = f"is {bold('noise')}: it {has}. A core point has {needed}, and none of those is one."
    else:
        said = f"is in {bold(f'cluster {label}')}, of {counted(sizes[label], 'point')}. It {has}, "
        if count >= needed:
            said += f"so it is a core point: that takes {needed}."
        else:
            said += f"short of a core point's {needed}, so it joins the nearest core point, "
            said += f"{found.nearest_core(point)}."
    noise = len(found.values) - int(sizes.sum()) - found.scan.left_out
    overall = f"Clusters: {len(sizes):,}. The largest has {_share(sizes.max(initial=0), found)}."
    overall += f" Noise: {_share(noise, found)}."
    within = np.arange(len(near.rows)) < count
    marks = Marks(
        f"point {point}",
        found.points[point],
        found.points[near.rows[within]],
        found.points[near.rows[~within]],
        _sphere(found.points[point], found.radius),
        joined=False,
    )
    largest = np.sort(sizes)[::-1][:25]
    own = (int((sizes > sizes[label]).sum()) + 1, sizes[label]) if label >= 0 else None
    charts = (
        _by_rank(near, unit, {"radius": found.radius}),
        partial(
            beside_levels,
            ("The largest clusters", "rank", "points"),
            np.arange(len(largest)) + 1,
            largest,
            {},
            own if own and own[0] <= len(largest) else None,
        ),
    )
    labels = [str(each) if each >= 0 else "noise" for each in found.values[near.rows]]
    return Reasons(said, overall, marks, charts, [*_columns(near, unit), ("cluster", labels)])


@reasons.register
def _ground(found: Ground, point: int) -> Reasons:
    support, unit = found.support(point), escape(found.height_unit)
    height, why = _over_ground(found, point, support, found.sampled_heights)
    said = f"is {bold('ground' if found.mask[point] else 'not ground')}"
    if not found.candidates[point]:
        said += ": only a last return that is not classed as noise can be"
    if len(support.levels):
        others = f"the nearest {counted(len(support.levels), 'other ground point')}"
        if support.is_triangle:
            others = "the triangle of other ground points around it"
        said += (
            f". It lies {_above(height, unit)} {others}. The filter allows {found.tolerance:.3g} "
            f"{unit} from a plane through the lowest ground of nearby cells, and more on a slope"
        )
    overall = f"Ground: {_share(found.mask.sum(), found)}."
    if classified := int(found.classified.sum()):
        both = (found.mask & found.classified).sum() / classified
        overall += f" That includes {both:.1%} of the {classified:,} in {_GROUND_CLASSES}."
    return why._replace(own=f"{said}.", overall=overall)


@reasons.register
def _height(found: Height, point: int) -> Reasons:
    support, unit = found.support(point), escape(found.height_unit)
    why = _over_ground(found, point, support, _sample(found.values))[1]
    if len(support.levels):
        method = f"the blend of the nearest {counted(len(support.levels), 'ground point')}"
        if support.is_triangle:
            method = "linear over a triangle of ground points"
        said = (
            f"is {_above(found.values[point], unit)} the ground. Its own level is "
            f"{number(found.cloud.points[point, 2])}, and the ground's is {number(support.level)}: "
            f"{method}, up to {number(support.near.distances.max(), 3)} "
            f"{escape(found.scan.units[0])} to the side."
        )
        if found.is_linear and not support.is_triangle:
            said += " No triangle of ground points surrounds it."
    else:
        said = f"has {bold('no height')}: no ground lies within {found.radius:.3g} to the side."
    source = _GROUND_CLASSES if found.classified.any() else "found with these parameters"
    overall = f"The ground is {source}: {_share(found.mask.sum(), found)}."
    return why._replace(own=said, overall=overall)


def _above(height: float, unit: str) -> str:
    return f"{bold(number(abs(height), 3))} {unit} {'below' if height < 0 else 'above'}"


def _over_ground(
    found: Terrain, point: int, support: Support, heights: np.ndarray
) -> tuple[float, Reasons]:
    """The point's height over some ground points, and all but the words."""
    flat, unit, near = found.scan.units[0], found.height_unit, support.near
    rise, marks = found.cloud.points[point, 2] - support.level, _marks(found, point, near)
    if len(near.rows):
        drop = rise * z_scale(found.cloud)
        foot = found.points[point] - drop * np.array(UP_AXES[found.parameters.up][2])
        lines = [np.array([end, foot]) for end in (marks.point, *marks.neighbors)]
        face = marks.neighbors if support.is_triangle else None
        marks = marks._replace(lines=lines, face=face, joined=False)
    sign = upward(found.cloud)
    height, rises = sign * rise, sign * (support.levels - support.level)
    words = "The ground points below", f"to the side ({flat})", f"above the ground ({unit})"
    charts = (
        partial(beside_levels, words, near.distances, rises, {"the ground": 0.0}, (0, height)),
        partial(
            value_histogram,
            ("All points", f"height above ground ({unit})", "count"),
            heights,
            {"this point": height},
        ),
    )
    columns = [
        *_columns(near, flat),
        (f"level ({unit})", column(support.levels)),
        ("weight", [share_bar(weight) for weight in support.weights]),
    ]
    return height, Reasons("", "", marks, charts, columns)


def _unit(analysis: Analysis) -> str:
    return analysis.scan.units[0]


def _sample(values: np.ndarray) -> np.ndarray:
    return values[sample_rows(len(values), _MOST_CHARTED)]


def _share(count: int, analysis: Analysis) -> str:
    return (
        f"{counted(count, 'point')}, {count / (len(analysis.points) - analysis.scan.left_out):.1%}"
    )


def _marks(analysis: Analysis, point: int, near: Near) -> Marks:
    points = analysis.points
    return Marks(f"point {point}", points[point], points[near.rows], points[:0])


def _sphere(center: np.ndarray, radius: float) -> list[np.ndarray]:
    """A circle in each plane of two axes."""
    axes = np.eye(len(center))
    return [center + radius * _CIRCLE @ axes[[axis - 1, axis]] for axis in range(len(center))]


def _by_rank(near: Near, unit: str, levels: dict[str, float]) -> Callable[..., Any]:
    words = "The nearest points", "rank", f"distance ({unit})"
    return partial(beside_levels, words, np.arange(len(near.rows)) + 1, near.distances, levels)


def _columns(near: Near, unit: str) -> list[tuple[str, Sequence[str]]]:
    return [
        ("#", [str(rank + 1) for rank in range(len(near.rows))]),
        ("point", [str(row) for row in near.rows]),
        (f"distance ({unit})", column(near.distances)),
    ]
