"""Ground, heights and rasters of an aerial survey. docs/terrain.md describes them."""

from voxlens.survey._cells import Cells
from voxlens.survey._finish import Finish
from voxlens.survey._geotiff import BLOCK, GEOTIFF_SUFFIXES, writing_geotiff
from voxlens.survey._ground import CELL, TOLERANCE, WIDTH, find_ground, ground, ground_reach
from voxlens.survey._ground_model import BLEND_K, BLEND_POWER, RADIUS, GroundSurface
from voxlens.survey._heights import (
    classified_ground,
    height_above_ground,
    is_ground_classified,
    terrain,
)
from voxlens.survey._judgement import CEILING_RADIUS, Basis, GroundJudge, Judgement
from voxlens.survey._picture import cells_to_draw, draw_cells
from voxlens.survey._raster import Raster, read_raster, scale_of_values
from voxlens.survey._rasterize import rasterize, reduced
from voxlens.survey._scan import SurveyScan
from voxlens.survey._surfaces import canopy, surface

__all__ = [
    "BLEND_K",
    "BLEND_POWER",
    "BLOCK",
    "CEILING_RADIUS",
    "CELL",
    "GEOTIFF_SUFFIXES",
    "RADIUS",
    "TOLERANCE",
    "WIDTH",
    "Basis",
    "Cells",
    "Finish",
    "GroundJudge",
    "GroundSurface",
    "Judgement",
    "Raster",
    "SurveyScan",
    "canopy",
    "cells_to_draw",
    "classified_ground",
    "draw_cells",
    "find_ground",
    "ground",
    "ground_reach",
    "height_above_ground",
    "is_ground_classified",
    "rasterize",
    "read_raster",
    "reduced",
    "scale_of_values",
    "surface",
    "terrain",
    "writing_geotiff",
]
