"""Buffered tiles as the commands need them: coordinates, and the part that each point may play."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    GROUND,
    NOISE,
    Bounds,
    PointCloud,
    Role,
    check_not_degrees,
    classes_of,
    is_finite,
    metres_per_unit,
    parsed_crs,
    roles_of,
)
from voxlens.neighbors import NeighborIndex
from voxlens.survey import RADIUS, SurveyScan
from voxlens.tiles._buffers import Survey
from voxlens.tiles._reading import Tile, TileReader, open_tiles
from voxlens.voxels import voxel_downsample

Findings = dict[str, Any]


class Source(NamedTuple):
    """Some `rows` of a tile, and their `place` among the points of a buffered one."""

    tile: int
    rows: np.ndarray | slice
    place: slice


class Buffered(NamedTuple):
    """A tile's points, which are the rows `own`, among those that it has borrowed."""

    points: np.ndarray
    crs: str | None
    roles: np.ndarray
    classes: np.ndarray
    own: slice
    sources: list[Source]

    def has(self, role: Role) -> np.ndarray:
        return self.roles & np.uint8(role) > 0

    def cloud(self, role: Role | None = None) -> PointCloud:
        """With no attributes. Points that lack the role are NaN, so that all keep their rows."""
        if role is None:
            return PointCloud(self.points, crs=self.crs)
        return PointCloud(np.where(self.has(role)[:, None], self.points, np.nan), crs=self.crs)

    def without(self, noise: np.ndarray) -> "Buffered":
        """As it is once these points have a class of noise."""
        return self._replace(roles=np.where(noise, self.roles & np.uint8(Role.FINITE), self.roles))

    def may_change(self, reclassify: bool) -> np.ndarray:
        """Classes above 2 are someone's work. Withheld points and noise are never touched."""
        takes_part = self.has(Role.USABLE) | ~self.has(Role.FINITE)
        return takes_part & (
            ~np.isin(self.classes, NOISE) if reclassify else self.classes <= GROUND
        )


def open_survey(paths: list[Path], columns: Any, crs: Any) -> tuple[TileReader, list[Tile]]:
    """No attribute passes from tile to tile, so those need not agree."""
    reader, tiles = open_tiles([path.absolute() for path in paths], columns, [], crs)
    if reader.schema.points.shape[1] != 3:
        raise ValueError(f"{reader.first}: its points have no z")
    return reader, tiles


def new_findings() -> Findings:
    """A tile's rows; and of its usable points, their roles, least class, box and range of z."""
    return {"rows": 0, "roles": 0, "least class": 255, "usable": None, "z": [math.inf, -math.inf]}


def note(
    found: Findings, chunk: PointCloud, ground_classes: Collection[int] | None = None
) -> np.ndarray:
    """Adds a chunk to the findings, and returns its roles."""
    scan = SurveyScan(chunk, "host", ground_classes=ground_classes, whole=False)
    roles = scan.call.give(scan.bits)
    found["rows"] += len(chunk)
    found["roles"] |= int(scan.present)
    if scan.box and scan.z_range:
        least_class = int(classes_of(chunk)[roles & np.uint8(Role.USABLE) > 0].min())
        found["least class"] = min(found["least class"], least_class)
        found["usable"] = Bounds.around([found["usable"], scan.box])
        found["z"] = [min(found["z"][0], scan.z_range[0]), max(found["z"][1], scan.z_range[1])]
    return roles


def lend_roles(
    ground_classes: Collection[int] | None, chunks: Iterator[PointCloud], found: Findings
) -> Iterator[PointCloud]:
    found.update(new_findings())
    for chunk in chunks:
        rows = found["rows"] + np.arange(len(chunk))
        roles = note(found, chunk, ground_classes)
        yield PointCloud(chunk.points, {"role": roles, "class": classes_of(chunk), "row": rows})


def buffered(
    survey: Survey,
    number: int,
    own: PointCloud,
    device: Any,
    ground_classes: Collection[int] | None = None,
) -> Buffered:
    """Only what is near the tile's points, since one stray can stretch its box over the survey."""
    own_roles = roles_of(own, ground_classes)
    parts: list[tuple] = [(number, slice(None), own.points, own_roles, classes_of(own))]
    if survey.neighbors(number):
        side = max(survey.buffer, 1)
        places = own.points[:, :2][is_finite(own.points)]
        footprint = NeighborIndex(voxel_downsample(places, side, device=device), device=device)
        for other, chunk in survey.borrowed(number):
            # A square of the buffer's size and a voxel each reach 1.42 times as far at a corner.
            near = chunk[footprint.count(chunk.points[:, :2], 3 * side, limit=1) > 0]
            parts.append((other, near["row"], near.points, near["role"], near["class"]))
    parts.sort(key=lambda part: part[0])
    numbers, rows, points, roles, classes = zip(*parts, strict=True)
    edges = np.cumsum([0, *map(len, points)]).tolist()
    sources = list(map(Source, numbers, rows, map(slice, edges, edges[1:])))
    return Buffered(
        np.concatenate(points),
        own.crs,
        np.concatenate(roles),
        np.concatenate(classes),
        sources[numbers.index(number)].place,
        sources,
    )


def check_level(reader: TileReader) -> None:
    """Before any work whose defaults are in metres: x and y must be lengths, and z must be up."""
    metres_per_unit(reader.schema)


def check_metres(reader: TileReader, findings: list[Findings]) -> None:
    """Once all tiles are read. One alone may be a sliver that is far taller than it is wide."""
    box = Bounds.around(found["usable"] for found in findings)
    if box and not reader.schema.crs:
        lows, highs = zip(*(found["z"] for found in findings), strict=True)
        check_not_degrees(box, (min(lows), max(highs)))


def near_buffer(reader: TileReader) -> float:
    """The default for all but finding the ground: as far as a height looks for ground."""
    crs = parsed_crs(reader.schema.crs)  # which may be geocentric, where no ground is needed
    return RADIUS / (crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else 1)
