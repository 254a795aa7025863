"""Normals, and the features of each neighbourhood's shape."""

from voxlens.analysis import features
from voxlens.cloud import PointCloud
from voxlens.jobs._definition import Job, Reach
from voxlens.jobs._explain_shapes import explain_shape
from voxlens.jobs._layer import Layer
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


def _layer(name: str, *, has_button: bool = False, needs_up: bool = False) -> Layer:
    return Layer(name, name, explain_shape, needs_3d=True, needs_up=needs_up, has_button=has_button)


NORMALS = Job(
    name="normals",
    summary="the normal of each point's neighbourhood",
    function=features,
    writes=("normals",),
    parameters=_PARAMETERS,
    reach=_reach,
    layers=(_layer("normals", has_button=True),),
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
    layers=(
        _layer("linearity"),
        _layer("planarity", has_button=True),
        _layer("sphericity"),
        _layer("anisotropy"),
        _layer("surface_variation"),
        _layer("verticality", needs_up=True),
        _layer("count"),
    ),
)
