"""What the widgets and plots measure. Nothing here draws, or knows of a page."""

# ruff: noqa: F401
from voxlens.inspection._analyses import Analyses
from voxlens.inspection._budget import spend
from voxlens.inspection._comparison import Fault, Rules
from voxlens.inspection._faces import Faces, grid_faces
from voxlens.inspection._given import batch_searches
from voxlens.inspection._ideal import PROBE_UNITS, ideal_hit_shares, layout_of
from voxlens.inspection._loads import LOADS, LoadLimit, LoadTrial, measure_load, measure_loads
from voxlens.inspection._neighbors import Blend, NeighborSearch
from voxlens.inspection._projection import Lasso, Viewpoint
from voxlens.inspection._scan import COUNTS, ERRORS, LATER, Scan, Settings, VoxelizedScan
from voxlens.inspection._sight import (
    OFF_VERTICAL,
    SLOPE,
    UP_AXES,
    camera_axes,
    is_parallel,
    upright,
)
from voxlens.inspection._sizes import SizeSweep, SizeTrial, coarsest_within
from voxlens.inspection._summaries import (
    Progress,
    in_one_unit,
    magnitudes,
    missing_rows,
    root_mean_square,
    top_rows,
)
from voxlens.inspection._tables import TableSnapshot
from voxlens.inspection._voxel_size import choose_voxel_size, interpolation_errors, next_round_size
