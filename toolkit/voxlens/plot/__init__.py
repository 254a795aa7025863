"""Charts. Each takes data and `ax=`, and returns the Matplotlib axes."""

# ruff: noqa: F401
# `__all__` is for users. The rest is for the widgets.
from voxlens.plot._change import ChangeMap, change_maps
from voxlens.plot._coloring import (
    ERROR_COLORMAP,
    Coloring,
    cluster_colors,
    color_on_scale,
    color_points,
    layer_colors,
    ramp,
    verdicts,
)
from voxlens.plot._evidence import beside_levels, by_voxel_size, two_means, value_histogram
from voxlens.plot._load import memory_by_load, probes_by_load, speed_by_load
from voxlens.plot._neighbors import distance_histogram, neighborhood
from voxlens.plot._overview import overview
from voxlens.plot._probes import probe_histogram, slot_map
from voxlens.plot._raster import raster
from voxlens.plot._scan import scan
from voxlens.plot._style import BLUE, INK, SCAN_COLORS, VERMILION

__all__ = [
    "distance_histogram",
    "memory_by_load",
    "neighborhood",
    "overview",
    "probe_histogram",
    "probes_by_load",
    "raster",
    "scan",
    "slot_map",
    "speed_by_load",
]
