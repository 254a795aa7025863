"""One picture of a cloud and its grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from voxlens.cloud import PointCloud, axis_units
from voxlens.inspection import interpolation_errors, root_mean_square
from voxlens.plot._coloring import ERROR_COLORMAP
from voxlens.plot._probes import probe_histogram
from voxlens.plot._scan import scan
from voxlens.plot._style import INK, by_axis
from voxlens.voxels import VoxelGrid


def overview(
    cloud: Any,
    grid: VoxelGrid,
    title: str | None = None,
    *,
    unit: str | Sequence[str] | None = None,
) -> Figure:
    """The scan, its table's probe lengths beside theory, and where interpolating z errs.

    The figure is not pyplot's, so it needs no display and no closing: call its `savefig`.

    Args:
        cloud: a `PointCloud`, or points.
        grid: made from them.
        title: above the figure.
        unit: of the coordinates, or one for each axis. By default those of the cloud's CRS.

    >>> points = np.arange(300.0).reshape(100, 3)
    >>> vx.plot.overview(points, vx.voxelize(points, 10), "A line").savefig("overview.png")
    """
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    if not isinstance(grid, VoxelGrid):
        raise TypeError(f"grid is a {type(grid).__name__}; expected the result of voxelize")
    unit = axis_units(cloud) if unit is None else unit
    errors = np.abs(interpolation_errors(grid, cloud))
    figure = Figure(figsize=(14, 4.2), layout="constrained", facecolor="white")
    left, middle, right = figure.subplots(1, 3, width_ratios=(5, 4, 5))
    sides = grid.voxel_size
    sizes = " x ".join(f"{side:g}" for side in (sides if len(set(sides)) > 1 else sides[:1]))
    scan(cloud, unit=unit, title=f"{len(cloud):,} points, {len(grid):,} voxels of {sizes}", ax=left)
    probe_histogram(grid.table.stats(), ax=middle)
    middle.set_box_aspect(min(max(1.25 * left.get_data_ratio(), 0.6), 0.9))  # level with the scans
    axis, axis_unit = by_axis(unit, cloud.points.shape[1]).popitem()
    scan(
        cloud,
        errors,
        label=f"error in {axis} ({axis_unit})",
        cmap=ERROR_COLORMAP,
        unit=unit,
        title=f"Interpolation error, RMS {root_mean_square(errors):.3g}",
        ax=right,
    )
    if title is not None:
        figure.suptitle(title, x=0.005, ha="left", size=14, color=INK, parse_math=False)
    return figure
