"""What jobs need of each point besides its place: its class, and the roles that it may play."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import partial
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
    metres_per_unit,
)
from voxlens.survey import SurveyScan
from voxlens.tiles._parts import Part
from voxlens.tiles._reading import Tile, TileReader, open_tiles
from voxlens.tiles._survey import Survey, read_survey
from voxlens.tiles._workspace import Workspace

# The two attributes that every part has in `annotate` and `raster`.
ROLES, CLASSES = "voxlens roles", "classification"


class Census(NamedTuple):
    """What a chunk, a tile or a survey holds. All but `points` describe only its usable points."""

    points: int = 0
    roles: int = 0
    least_class: int = 255
    box: Bounds | None = None
    z_range: tuple[float, float] = (math.inf, -math.inf)

    @classmethod
    def joined(cls, censuses: Iterable[Sequence[Any]]) -> "Census":
        """Takes them as they are, or as the lists that JSON makes of them."""
        points, roles, classes, boxes, z_ranges = zip(cls(), *censuses, strict=True)
        lows, highs = zip(*z_ranges, strict=True)
        present = int(np.bitwise_or.reduce(roles))
        return cls(
            sum(points), present, min(classes), Bounds.around(boxes), (min(lows), max(highs))
        )

    def has(self, role: Role) -> bool:
        return bool(self.roles & role)


def open_survey(
    paths: list[Path], columns: Any, crs: Any, attributes: Sequence[str] = ()
) -> tuple[TileReader, list[Tile]]:
    """Only `attributes` pass from tile to tile, so the tiles need not agree in any others."""
    reader, tiles = open_tiles([path.absolute() for path in paths], columns, attributes, crs)
    if reader.schema.points.shape[1] != 3:
        raise ValueError(f"{reader.first}: its points have no z")
    return reader, tiles


def read_roles(
    work: Workspace,
    reader: TileReader,
    tiles: list[Tile],
    buffer: float,
    ground_classes: Collection[int] | None,
    attributes: Sequence[str] = (),
) -> tuple[Survey, list[Census]]:
    """Makes the first pass with `select_roles`. Also returns each tile's census."""
    select = partial(select_roles, ground_classes=ground_classes, attributes=attributes)
    survey, by_chunk = read_survey(work, reader, tiles, buffer, select)
    return survey, [Census.joined(chunks) for chunks in by_chunk]


def select_roles(
    chunk: PointCloud,
    ground_classes: Collection[int] | None = None,
    attributes: Sequence[str] = (),
) -> tuple[PointCloud, Census]:
    """The chunk with only its roles, its classes and these attributes; and its census."""
    scan = SurveyScan(chunk, "host", ground_classes=ground_classes, whole=False)
    columns = {ROLES: scan.call.give(scan.bits), CLASSES: classes_of(chunk)}
    selected = PointCloud(chunk.points, columns | {name: chunk[name] for name in attributes})
    census = Census(len(chunk), int(scan.present))
    if scan.box and scan.z_range:
        least_class = int(selected[CLASSES][has_role(selected, Role.USABLE)].min())
        census = census._replace(least_class=least_class, box=scan.box, z_range=scan.z_range)
    return selected, census


def has_role(selected: PointCloud, role: Role) -> np.ndarray:
    return selected[ROLES] & np.uint8(role) > 0


def may_change_class(selected: PointCloud, reclassify: bool) -> np.ndarray:
    """Classes above 2 are someone's work. Withheld points and noise are never touched."""
    is_open = has_role(selected, Role.USABLE) | ~has_role(selected, Role.FINITE)
    if reclassify:
        return is_open & ~np.isin(selected[CLASSES], NOISE)
    return is_open & (selected[CLASSES] <= GROUND)


def relabelled(part: Part, roles: np.ndarray, classes: np.ndarray) -> Part:
    attributes = part.cloud.attributes | {ROLES: roles, CLASSES: classes}
    return Part(part.ids, PointCloud(part.cloud.points, attributes))


def check_crs_is_level(reader: TileReader) -> None:
    """Before any work whose defaults are in metres: x and y must be lengths, and z must be up."""
    metres_per_unit(reader.schema)


def check_survey_is_not_in_degrees(reader: TileReader, census: Census) -> None:
    """Needs the whole survey's census, since one tile may be a sliver that is tall and narrow."""
    if census.box and not reader.schema.crs:
        check_not_degrees(census.box, census.z_range)
