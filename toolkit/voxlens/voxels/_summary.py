"""What a grid shows of itself in a notebook."""

import numpy as np

from voxlens.cloud import Extent, Frame, axis_units, bounds_table, crs_in_words, picture_of
from voxlens.display import MOST_DRAWN, card, sample_rows
from voxlens.runtime import counted
from voxlens.voxels._lattice import Lattice


def grid_card(
    points: np.ndarray,
    firsts: np.ndarray,
    splits: np.ndarray,
    lattice: Lattice,
    frame: Frame,
    up: str,
) -> str:
    """`firsts` is the row of each voxel's first point, and `splits` divides the voxels by cloud."""
    extent, dims, clouds = Extent.of(points), points.shape[1], len(splits) - 1
    headline = f"{counted(len(firsts), 'voxel')} of {counted(len(points), 'point')}"
    if clouds != 1:
        headline += f" in {counted(clouds, 'cloud')}"
    if extent.finite < len(points):
        headline += f", {len(points) - extent.finite:,} dropped"
    size, origin = lattice.size[:dims], lattice.origin[:dims]
    facts = {"voxel size": _size_in_words(size, axis_units(frame)[:dims])}
    if len(firsts):
        facts["points a voxel"] = f"{extent.finite / len(firsts):,.1f} on average"
    facts["CRS"] = crs_in_words(frame)

    # The clouds of a batch lie on top of one another, so only one is drawn.
    shown = int(np.diff(splits).astype(bool).argmax()) if len(firsts) else 0
    rows = firsts[splits[shown] : splits[shown + 1]] if len(firsts) else firsts
    corner, side = np.array(origin, points.dtype), np.array(size, points.dtype)
    keys = np.floor((points[rows[sample_rows(len(rows), MOST_DRAWN)]] - corner) / side)
    picture = picture_of(
        (keys.astype(np.float64) + 0.5) * size + origin, frame, up, voxel_size=size
    )
    if picture and clouds > 1:
        picture = picture._replace(caption=f"cloud {shown}, {picture.caption}")
    return card("VoxelGrid", headline, facts, bounds_table(extent, frame), picture)


def _size_in_words(size: tuple[float, ...], units: tuple[str, ...]) -> str:
    sides = [f"{side:g} {unit}" for side, unit in zip(size, units, strict=True)]
    if len(set(sides)) == 1:
        return sides[0]
    if len(set(units)) == 1:
        return f"{' x '.join(f'{side:g}' for side in size)} {units[0]}"
    return " x ".join(sides)
