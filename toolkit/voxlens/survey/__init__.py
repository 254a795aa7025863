"""Ground, heights and rasters of an aerial survey. docs/terrain.md describes them."""

from voxlens.survey._cells import Cells
from voxlens.survey._geotiff import BLOCK, GEOTIFF_SUFFIXES, writing_geotiff
from voxlens.survey._ground import GROUND_REACH, TOLERANCE, ground, may_be_ground
from voxlens.survey._heights import RADIUS, GroundSurface, height_above_ground, terrain
from voxlens.survey._points import GROUND, LOW_NOISE, NOISE, UNCLASSIFIED, in_classes, is_sound
from voxlens.survey._raster import Raster, rasterize, reduced

__all__ = [
    "BLOCK",
    "GEOTIFF_SUFFIXES",
    "GROUND",
    "GROUND_REACH",
    "LOW_NOISE",
    "NOISE",
    "RADIUS",
    "TOLERANCE",
    "UNCLASSIFIED",
    "Cells",
    "GroundSurface",
    "Raster",
    "ground",
    "height_above_ground",
    "in_classes",
    "is_sound",
    "may_be_ground",
    "rasterize",
    "reduced",
    "terrain",
    "writing_geotiff",
]
