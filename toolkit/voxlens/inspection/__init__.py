"""What the widgets and plots measure. Nothing here draws, or knows of a page."""

from voxlens.inspection._ideal import PROBE_UNITS, ideal_hit_shares, layout_of
from voxlens.inspection._loads import LOADS, LoadTrial, fullest_load, measure_load, measure_loads
from voxlens.inspection._neighbors import Blend, NeighborSearch, batch_searches
from voxlens.inspection._scan import COUNTS, ERRORS, Scan, Settings, VoxelizedScan
from voxlens.inspection._summaries import (
    magnitudes,
    missing_rows,
    root_mean_square,
    sample_rows,
    top_rows,
)
from voxlens.inspection._tables import TableSnapshot
from voxlens.inspection._voxel_size import choose_voxel_size, interpolation_errors, next_round_size

__all__ = [
    "COUNTS",
    "ERRORS",
    "LOADS",
    "PROBE_UNITS",
    "Blend",
    "LoadTrial",
    "NeighborSearch",
    "Scan",
    "Settings",
    "TableSnapshot",
    "VoxelizedScan",
    "batch_searches",
    "choose_voxel_size",
    "fullest_load",
    "ideal_hit_shares",
    "interpolation_errors",
    "layout_of",
    "magnitudes",
    "measure_load",
    "measure_loads",
    "missing_rows",
    "next_round_size",
    "root_mean_square",
    "sample_rows",
    "top_rows",
]
