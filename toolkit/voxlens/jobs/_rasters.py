"""The maps that `voxlens raster` makes."""

from dataclasses import dataclass

from voxlens.jobs._definition import Job
from voxlens.jobs._ground import HEIGHT


@dataclass(frozen=True)
class RasterJob:
    """What each cell of a map holds.

    Attributes:
        name: as in `raster --of NAME`.
        summary: what a cell holds, for `--help`.
        values: the job that gives each point its value. By default that is its z.
        reduce: `"max"` or `"count"`, of the points in the cell.
        least: lower values are raised to this, unless the map is raw.
        is_filled: holes are filled and pits closed, unless the map is raw.
        is_per_area: a cell's value is divided by its area.
        is_elevation: the values are z, so the map keeps the vertical part of the CRS.
        is_ground_level: a cell holds the ground's z at its centre, in place of its own points.
    """

    name: str
    summary: str
    values: Job | None = None
    reduce: str = "max"
    least: float | None = None
    is_filled: bool = False
    is_per_area: bool = False
    is_elevation: bool = False
    is_ground_level: bool = False

    @property
    def needs_ground(self) -> bool:
        return self.is_ground_level or bool(self.values and self.values.needs_ground)


SURFACE = RasterJob("surface", "its greatest z", is_filled=True, is_elevation=True)
TERRAIN = RasterJob("terrain", "the ground at its centre", is_elevation=True, is_ground_level=True)
CANOPY = RasterJob(
    "canopy", "its greatest height above ground", values=HEIGHT, least=0.0, is_filled=True
)
DENSITY = RasterJob("density", "its points per unit of area", reduce="count", is_per_area=True)
