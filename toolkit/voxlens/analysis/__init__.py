"""What a cloud's shape says of it: normals, features, outliers, clusters, planes and spacing."""

from voxlens.analysis._features import FEATURES, features, nearest_shapes, normals
from voxlens.analysis._histograms import fpfh, histogram_roots
from voxlens.analysis._isolated import ISOLATION_RADIUS, Isolation, isolated, isolation
from voxlens.analysis._neighborhoods import Neighborhoods
from voxlens.analysis._outliers import DistanceStatistics, mean_neighbor_distances, outliers
from voxlens.analysis._planes import planes
from voxlens.analysis._spacing import cluster, thin

__all__ = [
    "FEATURES",
    "ISOLATION_RADIUS",
    "DistanceStatistics",
    "Isolation",
    "Neighborhoods",
    "cluster",
    "features",
    "fpfh",
    "histogram_roots",
    "isolated",
    "isolation",
    "mean_neighbor_distances",
    "nearest_shapes",
    "normals",
    "outliers",
    "planes",
    "thin",
]
