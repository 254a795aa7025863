"""What a cloud shows of itself in a notebook. Grids and maps show their points the same way."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.cloud._bounds import Extent, is_finite
from voxlens.cloud._crs import crs_name
from voxlens.cloud._units import axis_lengths, axis_units, up_axis, upward
from voxlens.display import MOST_DRAWN, Thumbnail, card, sample_rows, shortened, thumbnail
from voxlens.runtime import counted

_MOST_LISTED = 40


def cloud_card(cloud: Any) -> str:
    points, extent = cloud.points, Extent.of(cloud.points)
    noun = "2-D point" if points.shape[1] == 2 else "point"
    headline = f"{counted(len(points), noun)}, {points.dtype}"
    if extent.finite < len(points):
        headline += f", {len(points) - extent.finite:,} not finite"
    if 2 * extent.finite < len(points):  # a sample of all the rows could miss the finite ones
        rows = np.flatnonzero(is_finite(points))[sample_rows(extent.finite, MOST_DRAWN)]
    else:
        rows = sample_rows(len(points), MOST_DRAWN)
        rows = rows[is_finite(points[rows])]
    picture = picture_of(points[rows], cloud, up_axis(cloud), colors=_colors(cloud, rows))
    facts = {"CRS": crs_in_words(cloud), "attributes": _listed(cloud.attributes)}
    return card("PointCloud", headline, facts, bounds_table(extent, cloud), picture)


def picture_of(
    points: np.ndarray,
    frame: Any,
    up: str,
    *,
    colors: np.ndarray | None = None,
    voxel_size: tuple[float, ...] | None = None,
    path: np.ndarray | None = None,
) -> Thumbnail | None:
    """Draw finite points in their true shape. `frame` is a cloud or a `Frame`, for its units."""
    if not len(points):
        return None
    latitude = float(np.median(points[:, 1].clip(-90, 90)))
    lengths = (axis_lengths(frame, latitude) * (1, 1, upward(frame)))[: points.shape[1]]
    sides = None if voxel_size is None else np.abs(lengths) * voxel_size
    with np.errstate(over="ignore"):
        return thumbnail(points * lengths, up, colors, sides, path)


def crs_in_words(frame: Any) -> str:
    return shortened(crs_name(frame.crs)) if frame.crs else "none"


def bounds_table(extent: Extent, frame: Any) -> list[list[str]]:
    """A row for each axis, below a row of headings. It is empty if no point is finite."""
    if not extent.finite:
        return []
    units = axis_units(frame)[: len(extent.low)]
    axes = list(zip("xyz"[: len(units)], units, extent.low, extent.high, strict=True))
    table = [["", "min", "max", "size"]]
    for axis, unit, low, high in axes:
        alike = [(least, most) for _, its, least, most in axes if its == unit]
        form = _number_format(alike, decimals=8 if unit == "°" else 3)
        table.append(
            [f"{axis} ({unit})", *(format(each, form) for each in (low, high, high - low))]
        )
    return table


def _number_format(ranges: list[tuple[float, float]], decimals: int) -> str:
    """A format with those decimals, which are a millimetre's, or more for a small cloud."""
    greatest = max(max(-low, high) for low, high in ranges)
    if greatest >= 1e12 or 0 < greatest < 1e-6:
        return "z.7g"
    if size := max(high - low for low, high in ranges) or greatest:
        decimals = min(max(decimals, 3 - math.floor(math.log10(size))), 12)
    return f"z.{decimals}f"


def _colors(cloud: Any, rows: np.ndarray) -> np.ndarray | None:
    """The colours of some rows, or None. A LAS file that has no colours may hold zeros."""
    colors = cloud["colors"] if "colors" in cloud else np.empty(0)
    if colors.shape[1:] not in ((3,), (4,)) or colors.dtype.kind not in "biuf":
        return None
    colors = colors[rows, :3]
    return colors if (colors > 0).any() else None


def _listed(attributes: Mapping[str, np.ndarray]) -> str:
    """Name the attributes, with those of one dtype and shape together."""
    names: dict[str, list[str]] = {}
    for name, values in list(attributes.items())[:_MOST_LISTED]:
        dtype = "text" if values.dtype.kind in "SUT" else shortened(str(values.dtype))
        names.setdefault(f"{dtype}{list(values.shape[1:]) or ''}", []).append(shortened(name))
    lines = [f"{kind}: {', '.join(alike)}" for kind, alike in names.items()]
    if len(attributes) > _MOST_LISTED:
        lines.append(f"and {len(attributes) - _MOST_LISTED:,} more")
    return "\n".join(lines) or "none"
