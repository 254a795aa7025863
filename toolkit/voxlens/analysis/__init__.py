"""What a cloud's shape says of it: normals, features, outliers, clusters, planes and spacing.

Also what has changed between two clouds.
"""

from voxlens.analysis._change import CHANGE_NAMES, ChangeScales, m3c2
from voxlens.analysis._features import FEATURES, features, nearest_shapes, normals
from voxlens.analysis._histograms import fpfh, histogram_roots
from voxlens.analysis._isolated import ISOLATION_RADIUS, Isolation, isolated, isolation
from voxlens.analysis._neighborhoods import Neighborhoods, only_usable
from voxlens.analysis._outliers import DistanceStatistics, mean_neighbor_distances, outliers
from voxlens.analysis._planes import planes
from voxlens.analysis._spacing import cluster, thin

__all__ = [
    "CHANGE_NAMES",
    "FEATURES",
    "ISOLATION_RADIUS",
    "ChangeScales",
    "DistanceStatistics",
    "Isolation",
    "Neighborhoods",
    "cluster",
    "features",
    "fpfh",
    "histogram_roots",
    "isolated",
    "isolation",
    "m3c2",
    "mean_neighbor_distances",
    "nearest_shapes",
    "normals",
    "only_usable",
    "outliers",
    "planes",
    "thin",
]
