"""The evidence for a normal or a feature: the point's neighbours, and their plane."""

import numpy as np

from voxlens.jobs._evidence import Column, Evidence, Histogram, Scatter, Strong, Words
from voxlens.jobs._explain import neighbor_columns
from voxlens.jobs._numbers import column, number
from voxlens.jobs._result import Result
from voxlens.runtime import counted

# In terms of the variances a >= b >= c along the neighbourhood's principal axes.
_FORMULAS = {
    "normals": "the direction in which they spread least",
    "linearity": "(a - b) / a",
    "planarity": "(b - c) / a",
    "sphericity": "c / a",
    "anisotropy": "(a - c) / a",
    "surface_variation": "c / (a + b + c)",
    "verticality": "1 less the upward part of the plane's normal",
    "count": "the number of those points",
}
_SQUARE = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])


def explain_shape(result: Result, point: int) -> Evidence:
    near = result.nearest(point, result.arguments["k"], result.arguments["radius"])
    unit, value = result.unit, result.values[point]
    is_normal = result.layer.writes == "normals"
    name = "normal" if is_normal else result.layer.name

    places = result.points[near.rows].astype(np.float64)
    middle = places.mean(axis=0)
    (a, b, c), (longest, second, normal) = _principal_axes(places)
    offsets = (places - middle) @ np.array([longest, second, normal]).T
    extent = float(np.abs(offsets).max())

    neighbors = f"{counted(len(near.rows), 'point')}, itself included, "
    neighbors += f"within {number(near.distances[-1], 3)} {unit}"
    about_point: Words
    lines, face = [], None
    if np.isfinite(value).all():
        about_point = [
            "has the normal " if is_normal else f"has {name} ",
            Strong(column([value], 3)[0] if is_normal else number(value, 3)),
            f". Its neighbourhood is {neighbors}, which lie {number(c**0.5, 3)} {unit} (RMS) from "
            f"their plane. Their variances are a = {a:.3g}, b = {b:.3g} and c = {c:.3g}, and the "
            f"{name} is {_FORMULAS[result.layer.writes]}.",
        ]
        if len(near.rows) > 2:
            upward_normal = normal if normal[2] >= 0 else -normal
            lines = [np.array([middle, middle + extent * upward_normal])]
            face = middle + extent * _SQUARE @ [longest, second]
    else:
        reason = f": its {neighbors} are at fewer than three places."
        about_point = ["has ", Strong(f"no {name}"), reason]

    about_scan = ""
    if lacking := result.once(_count_without_value):
        about_scan = f"Points without a {name}: {lacking:,}. Raise k or the radius."

    own = result.points[point] - middle
    edge_on = Scatter(
        "The neighbours, edge on",
        f"along the plane ({unit})",
        f"from the plane ({unit})",
        x=offsets[:, 0],
        y=offsets[:, 2],
        levels={"their plane": 0.0},
        own=(own @ longest, own @ normal),
        least_height=extent,
    )
    label, sampled = name, result.values[result.sample]
    if is_normal:
        label = "tilt of the plane (°)"
        sampled, value = _tilts(sampled, result.up), _tilts(value, result.up)
    from_plane = Column(f"from the plane ({unit})", offsets[:, 2], digits=3)
    return Evidence(
        about_point,
        about_scan,
        near.rows,
        lines=lines,
        face=face,
        charts=[edge_on, Histogram(label, sampled, {"this point": value})],
        columns=[*neighbor_columns(near, unit), from_plane],
    )


def _principal_axes(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of their covariance, greatest first, and its axes as rows."""
    variances, axes = np.linalg.eigh(np.cov(places.T, bias=True))
    return variances[::-1].clip(0), axes.T[::-1]


def _tilts(normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.abs(normals @ up).clip(max=1)))


def _count_without_value(result: Result) -> int:
    first_column = result.values.reshape(len(result.values), -1)[:, 0]
    return int((np.isnan(first_column) & result.takes_part).sum())
