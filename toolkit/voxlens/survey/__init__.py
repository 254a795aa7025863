"""Ground, heights and rasters of an aerial survey. docs/terrain.md describes them."""

from voxlens.survey._cells import Cells
from voxlens.survey._geotiff import BLOCK, GEOTIFF_SUFFIXES, writing_geotiff
from voxlens.survey._ground import GROUND_REACH, TOLERANCE, find_ground, ground, ground_reach
from voxlens.survey._heights import RADIUS, GroundSurface, height_above_ground, terrain
from voxlens.survey._raster import Raster, rasterize, reduced

__all__ = [
    "BLOCK",
    "GEOTIFF_SUFFIXES",
    "GROUND_REACH",
    "RADIUS",
    "TOLERANCE",
    "Cells",
    "GroundSurface",
    "Raster",
    "find_ground",
    "ground",
    "ground_reach",
    "height_above_ground",
    "rasterize",
    "reduced",
    "terrain",
    "writing_geotiff",
]
