"""Jobs over many files, streamed on this machine or spread over a Dask cluster."""

from voxlens.tiles._downsample import downsample_tiles, downsample_to_frame
from voxlens.tiles._map import map_tiles, map_tiles_with
from voxlens.tiles._options import checked_ground_classes
from voxlens.tiles._output import OUTPUT_SUFFIXES
from voxlens.tiles._progress import progress
from voxlens.tiles._reading import declared, declared_crs, tile_paths
from voxlens.tiles._workspace import run_on_dask
from voxlens.tiles.annotate import annotate_tiles, checked_steps, tile_jobs
from voxlens.tiles.compare import compare_tiles, comparing_job
from voxlens.tiles.convert import checked_target_crs, convert_tiles, converted_suffix
from voxlens.tiles.raster import rasterize_tiles

__all__ = [
    "OUTPUT_SUFFIXES",
    "annotate_tiles",
    "checked_ground_classes",
    "checked_steps",
    "checked_target_crs",
    "compare_tiles",
    "comparing_job",
    "convert_tiles",
    "converted_suffix",
    "declared",
    "declared_crs",
    "downsample_tiles",
    "downsample_to_frame",
    "map_tiles",
    "map_tiles_with",
    "progress",
    "rasterize_tiles",
    "run_on_dask",
    "tile_jobs",
    "tile_paths",
]
