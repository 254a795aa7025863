"""Jobs over many files, streamed on this machine or spread over a Dask cluster."""

from voxlens.tiles._annotate import ANNOTATIONS, annotate
from voxlens.tiles._convert import convert_tiles, converted_suffix
from voxlens.tiles._convert_inputs import checked_target_crs
from voxlens.tiles._downsample import downsample_to_file, downsample_to_frame
from voxlens.tiles._ground import GroundOptions
from voxlens.tiles._map import map_tiles, map_tiles_with
from voxlens.tiles._output import OUTPUT_SUFFIXES
from voxlens.tiles._raster import RASTERS, raster_to_file
from voxlens.tiles._reading import declared, declared_crs, tile_paths
from voxlens.tiles._workspace import run_on_dask

__all__ = [
    "ANNOTATIONS",
    "OUTPUT_SUFFIXES",
    "RASTERS",
    "GroundOptions",
    "annotate",
    "checked_target_crs",
    "convert_tiles",
    "converted_suffix",
    "declared",
    "declared_crs",
    "downsample_to_file",
    "downsample_to_frame",
    "map_tiles",
    "map_tiles_with",
    "raster_to_file",
    "run_on_dask",
    "tile_paths",
]
