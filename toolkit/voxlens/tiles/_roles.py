"""Buffered tiles as the commands need them: coordinates, and the part that each point may play."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    GROUND,
    Bounds,
    PointCloud,
    Role,
    has_role,
    in_classes,
    is_finite,
    is_usable,
    metres_per_unit,
    parsed_crs,
)
from voxlens.neighbors import NeighborIndex
from voxlens.survey import GROUND_REACH, RADIUS, ground
from voxlens.tiles._buffers import Survey
from voxlens.tiles._reading import Tile, TileReader, open_tiles
from voxlens.voxels import voxel_downsample

SOUND, MAY_BE_GROUND, IS_GROUND = 1, 2, 4


class Buffered(NamedTuple):
    """`own` are the tile's rows. `sources` has each part's tile, and its rows in that."""

    points: np.ndarray
    roles: np.ndarray
    own: slice
    sources: list[tuple[int, np.ndarray | slice]]

    def ground(self, crs: str | None, is_given: bool, device: Any) -> np.ndarray:
        mask = self.roles & (IS_GROUND if is_given else MAY_BE_GROUND) > 0
        if not is_given:
            mask[mask] = ground(PointCloud(self.points[mask], crs=crs), device=device)
        return mask


def open_survey(paths: list[Path], columns: Any, crs: Any) -> tuple[TileReader, list[Tile]]:
    """No attribute passes from tile to tile, so those need not agree."""
    reader, tiles = open_tiles([path.absolute() for path in paths], columns, [], crs)
    if reader.schema.points.shape[1] != 3:
        raise ValueError(f"{reader.first}: its points have no z")
    return reader, tiles


def roles_of(cloud: PointCloud) -> np.ndarray:
    sound = is_usable(cloud)
    roles = sound * np.uint8(SOUND) + has_role(cloud, Role.CANDIDATE) * np.uint8(MAY_BE_GROUND)
    return roles + (sound & in_classes(cloud, GROUND)) * np.uint8(IS_GROUND)


def lend_roles(chunks: Iterator[PointCloud], found: dict[str, Any]) -> Iterator[PointCloud]:
    """Finds the tile's rows, the roles that any of them has, and the box of the sound ones."""
    found.update(rows=0, roles=0, sound=None)
    for chunk in chunks:
        roles, first = roles_of(chunk), found["rows"]
        found["rows"] += len(chunk)
        found["roles"] |= int(np.bitwise_or.reduce(roles))
        found["sound"] = Bounds.around([found["sound"], Bounds.of(chunk.points, roles > 0)])
        yield PointCloud(chunk.points, {"role": roles, "row": np.arange(first, found["rows"])})


def buffered(survey: Survey, number: int, own: PointCloud, device: Any) -> Buffered:
    """Only what is near the tile's points, since one stray can stretch its box over the survey."""
    parts: list[tuple] = [(number, slice(None), own.points, roles_of(own))]
    if survey.neighbors(number):
        side = max(survey.buffer, 1)
        places = own.points[:, :2][is_finite(own.points)]
        footprint = NeighborIndex(voxel_downsample(places, side, device=device), device=device)
        for other, chunk in survey.borrowed(number):
            # A square of the buffer's size and a voxel each reach 1.42 times as far at a corner.
            near = chunk[footprint.count(chunk.points[:, :2], 3 * side, limit=1) > 0]
            parts.append((other, near["row"], near.points, near["role"]))
    parts.sort(key=lambda part: part[0])
    numbers, rows, points, roles = zip(*parts, strict=True)
    first = sum(map(len, points[: numbers.index(number)]))
    sources = list(zip(numbers, rows, strict=True))
    return Buffered(
        np.concatenate(points), np.concatenate(roles), slice(first, first + len(own)), sources
    )


def check_level(reader: TileReader) -> None:
    """Before any work that needs the ground: x and y must be lengths, and z must be up."""
    metres_per_unit(reader.schema)


def default_buffer(reader: TileReader, *, finding: bool, heights: bool) -> float:
    """A height needs the ground within its radius, and finding that needs what is around it."""
    metres = max(GROUND_REACH * finding + RADIUS * heights, RADIUS)
    crs = parsed_crs(reader.schema.crs)  # which may be geocentric, where no ground is needed
    return metres / (crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else 1)


def has_given_ground(findings: list[dict[str, Any]], *, wanted: bool = True) -> bool:
    """For the whole survey: whether class 2 is used, where that is `wanted`, or ground is found."""
    if wanted and any(found["roles"] & IS_GROUND for found in findings):
        return True
    if not any(found["roles"] & MAY_BE_GROUND for found in findings):
        raise ValueError(
            "there is no ground: no point is a finite last return that is not withheld or noise"
        )
    return False


def warn_of_no_ground(points: int) -> None:
    if points:
        lacking = "1 point has" if points == 1 else f"{points:,} points have"
        warnings.warn(f"{lacking} no ground within {RADIUS:g} m, and so no height", stacklevel=2)
