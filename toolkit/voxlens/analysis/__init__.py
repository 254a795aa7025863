"""What a cloud's neighbourhoods say of it: normals, features, outliers, clusters and spacing."""

from voxlens.analysis._features import FEATURES, features, nearest_normals, normals
from voxlens.analysis._isolated import ISOLATION_RADIUS, Isolation, isolated, isolation
from voxlens.analysis._outliers import DistanceStatistics, mean_neighbor_distances, outliers
from voxlens.analysis._spacing import cluster, thin

__all__ = [
    "FEATURES",
    "ISOLATION_RADIUS",
    "DistanceStatistics",
    "Isolation",
    "cluster",
    "features",
    "isolated",
    "isolation",
    "mean_neighbor_distances",
    "nearest_normals",
    "normals",
    "outliers",
    "thin",
]
