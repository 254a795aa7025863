"""Spatial hashing, neighbour interpolation and index-add for point clouds."""

import importlib
from typing import TYPE_CHECKING, Any

from voxlens import ops
from voxlens.analysis import (
    cluster,
    features,
    fpfh,
    isolated,
    m3c2,
    normals,
    outliers,
    planes,
    thin,
)
from voxlens.cloud import PointCloud, concatenate
from voxlens.hashing import (
    DeviceView,
    HashMap,
    HashSet,
    HashStats,
    ProbeStep,
    get_include,
    hash_keys,
)
from voxlens.io import FileInfo, info, read, read_chunks, sample_scan, write
from voxlens.mapping import Odometry, Registration, VoxelMap, register, register_global
from voxlens.neighbors import NeighborIndex, furthest_points, interpolate, knn, triangles
from voxlens.reduce import index_add, index_reduce
from voxlens.runtime import (
    VERSION,
    Device,
    DeviceError,
    MemoryStats,
    asarray,
    devices,
    empty_cache,
    memory_stats,
    set_memory_limit,
)
from voxlens.survey import (
    Raster,
    canopy,
    ground,
    height_above_ground,
    rasterize,
    read_raster,
    surface,
    terrain,
)
from voxlens.tiles import (
    annotate_tiles,
    compare_tiles,
    convert_tiles,
    downsample_tiles,
    map_tiles,
    rasterize_tiles,
)
from voxlens.volume import Mesh, TSDFVolume, from_depth
from voxlens.voxels import VoxelAccumulator, VoxelGrid, voxel_downsample, voxel_keys, voxelize

if TYPE_CHECKING:
    from voxlens import plot, widgets
    from voxlens.widgets import explore, show

__version__ = VERSION

__all__ = [
    "Device",
    "DeviceError",
    "DeviceView",
    "FileInfo",
    "HashMap",
    "HashSet",
    "HashStats",
    "MemoryStats",
    "Mesh",
    "NeighborIndex",
    "Odometry",
    "PointCloud",
    "ProbeStep",
    "Raster",
    "Registration",
    "TSDFVolume",
    "VoxelAccumulator",
    "VoxelGrid",
    "VoxelMap",
    "annotate_tiles",
    "asarray",
    "canopy",
    "cluster",
    "compare_tiles",
    "concatenate",
    "convert_tiles",
    "devices",
    "downsample_tiles",
    "empty_cache",
    "explore",
    "features",
    "fpfh",
    "from_depth",
    "furthest_points",
    "get_include",
    "ground",
    "hash_keys",
    "height_above_ground",
    "index_add",
    "index_reduce",
    "info",
    "interpolate",
    "isolated",
    "knn",
    "m3c2",
    "map_tiles",
    "memory_stats",
    "normals",
    "ops",
    "outliers",
    "planes",
    "plot",
    "rasterize",
    "rasterize_tiles",
    "read",
    "read_chunks",
    "read_raster",
    "register",
    "register_global",
    "sample_scan",
    "set_memory_limit",
    "show",
    "surface",
    "terrain",
    "thin",
    "triangles",
    "voxel_downsample",
    "voxel_keys",
    "voxelize",
    "widgets",
    "write",
]


def __getattr__(name: str) -> Any:
    """Import the packages that need more than NumPy on first use."""
    if name in ("plot", "widgets", "torch", "compat", "dask"):
        return importlib.import_module(f"voxlens.{name}")
    if name in ("explore", "show"):
        return getattr(importlib.import_module("voxlens.widgets"), name)
    raise AttributeError(f"module 'voxlens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
