"""Normals, and the features of each neighbourhood's shape."""

from voxlens.analysis import features
from voxlens.cloud import PointCloud
from voxlens.jobs._definition import Job, Reach
from voxlens.jobs._parameters import Kind, Parameter
from voxlens.neighbors import MOST_NEIGHBORS

_PARAMETERS = (
    Parameter(
        "k",
        Kind.COUNT,
        "Neighbours, k",
        "how many points make a neighbourhood",
        most=MOST_NEIGHBORS,
    ),
    Parameter(
        "radius",
        Kind.LENGTH,
        "Radius",
        "leave out neighbours beyond this distance",
        otherwise="any",
    ),
)


def _reach(cloud: PointCloud, k: int, radius: float) -> Reach:
    return Reach(neighbors=k)


NORMALS = Job(
    name="normals",
    summary="the normal of each point's neighbourhood",
    function=features,
    writes=("normals",),
    parameters=_PARAMETERS,
    reach=_reach,
)

FEATURES = Job(
    name="features",
    summary="linearity, planarity and four more measures of shape",
    function=features,
    writes=(
        "linearity",
        "planarity",
        "sphericity",
        "anisotropy",
        "surface_variation",
        "verticality",
    ),
    parameters=_PARAMETERS,
    reach=_reach,
)
