"""The ground of a survey: by its classes, or found in the tiles that have none."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, Role, metres_per_unit
from voxlens.survey import RADIUS, SurveyScan, find_ground, ground_reach
from voxlens.tiles._buffers import Survey
from voxlens.tiles._outliers import Outliers
from voxlens.tiles._reading import TileReader, naming
from voxlens.tiles._roles import Buffered, Findings, buffered
from voxlens.tiles._scratch import save_arrays
from voxlens.tiles._workspace import Workspace


class GroundOptions(NamedTuple):
    """Those of `vx.ground`, and the `classes` that are ground. None stands for the default."""

    cell: float | None = None
    width: float | None = None
    slope: float | None = None
    tolerance: float | None = None
    classes: tuple[int, ...] | None = None

    @property
    def of_filter(self) -> dict[str, float]:
        """Those that are given."""
        options = self._asdict().items()
        return {name: value for name, value in options if value and name != "classes"}

    def find(self, cloud: PointCloud, device: Any) -> np.ndarray:
        scan = SurveyScan(cloud, device, whole=False)
        return scan.call.read(find_ground(scan, **self.of_filter))

    def buffer(self, reader: TileReader) -> float:
        """What finding the ground needs, in the survey's unit. Refuses options that do not fit."""
        self.find(reader.schema, "host")
        metres = metres_per_unit(reader.schema)[0]
        width, cell = (length and length * metres for length in (self.width, self.cell))
        return ground_reach(width, cell) / metres


class Ground(NamedTuple):
    """`survey` has the buffer for finding it, which is done in the tiles of `finding`.

    Each tile decides for its own points, and its neighbours use what it has found.
    """

    survey: Survey
    options: GroundOptions
    finding: frozenset[int]
    outliers: Outliers | None
    device: str | None

    def find(self, work: Workspace, numbers: Iterable[int]) -> None:
        """Before `among` is asked about the points of these tiles."""
        work.each("finding the ground", _set_mask_aside, self, sorted(self.finding & set(numbers)))

    def found_in(self, number: int, cloud: PointCloud) -> np.ndarray:
        tile = buffered(self.survey, number, cloud, self.device)
        if self.outliers:
            tile = tile.without(self.outliers.to_mark(tile))
        mask = tile.has(Role.CANDIDATE)
        mask[mask] = self.options.find(PointCloud(tile.points[mask], crs=tile.crs), self.device)
        return mask[tile.own]

    def among(self, tile: Buffered) -> np.ndarray:
        mask = tile.has(Role.GROUND)
        for source in tile.sources:
            if source.tile in self.finding:
                mask[source.place] = np.load(self.file(source.tile), mmap_mode="r")[source.rows]
        return mask

    def file(self, number: int) -> Path:
        return self.survey.folder / f"is ground {number}.npy"


def _set_mask_aside(ground: Ground, number: int) -> None:
    tile = ground.survey.tiles[number]
    cloud = ground.survey.reader.read(tile)
    with naming(tile.path):
        mask = ground.found_in(number, cloud)
    save_arrays(ground.file(number), mask)


def has_classified_ground(findings: list[Findings]) -> bool:
    return any(found["roles"] & Role.NAMES_GROUND for found in findings)


def all_tiles(findings: list[Findings]) -> frozenset[int]:
    """For finding the ground everywhere."""
    if not any(found["roles"] & Role.CANDIDATE for found in findings):
        raise ValueError(
            "there is no ground: no point is a finite last return that is not withheld or noise"
        )
    return frozenset(range(len(findings)))


def unclassified_tiles(findings: list[Findings], options: GroundOptions) -> frozenset[int]:
    """Those that have only classes 0 and 1; or all, if none has its ground classified."""
    if not has_classified_ground(findings):
        if options.classes:
            listed = " or ".join(map(str, options.classes))
            warnings.warn(f"no point has class {listed}, so the ground is found", stacklevel=2)
        return all_tiles(findings)
    tiles = frozenset(
        number
        for number, found in enumerate(findings)
        if found["roles"] & Role.CANDIDATE and not found["roles"] & (Role.CLASSIFIED | Role.GROUND)
    )
    if options.of_filter and not tiles:
        warnings.warn(
            f"--{next(iter(options.of_filter))} has no effect, since the tiles have their ground "
            "classified; annotate --with ground finds it anew",
            stacklevel=2,
        )
    return tiles


def warn_of_no_ground(points: int) -> None:
    if points:
        lacking = "1 point has" if points == 1 else f"{points:,} points have"
        warnings.warn(f"{lacking} no ground within {RADIUS:g} m, and so no height", stacklevel=2)
