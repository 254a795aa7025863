"""The change between two scans."""

from voxlens.analysis import CHANGE_NAMES, ChangeScales, m3c2
from voxlens.cloud import PointCloud, Role
from voxlens.jobs._definition import Job, Reach
from voxlens.jobs._explain_change import explain_change
from voxlens.jobs._layer import Layer
from voxlens.jobs._parameters import Kind, Parameter


def _reach(
    cloud: PointCloud,
    radius: float,
    normal_radius: float | None,
    depth: float | None,
    registration_error: float,
) -> Reach:
    return Reach(distance=ChangeScales.of(radius, normal_radius, depth).reach)


CHANGE = Job(
    name="change",
    summary="how far the surface has moved since, and whether that is significant",
    function=m3c2,
    writes=CHANGE_NAMES,
    parameters=(
        Parameter(
            "cylinder_radius",
            Kind.LENGTH,
            "Cylinder radius",
            "of the cylinder that averages each survey; it should hold ten or more points of each",
            keyword="radius",
            is_from_spacing=True,
        ),
        Parameter(
            "normal_radius",
            Kind.LENGTH,
            "Normal's radius",
            "fit each normal to the earlier points within this distance",
            otherwise="2 x radius",
        ),
        Parameter(
            "depth",
            Kind.LENGTH,
            "Depth",
            "how far the cylinder reaches each way, and so the greatest change that is found",
            otherwise="4 x radius",
        ),
        Parameter(
            "registration_error",
            Kind.NON_NEGATIVE,
            "Registration error",
            "how far the surveys may be out of alignment, in the unit of x and y",
            is_length=True,
        ),
    ),
    reach=_reach,
    takes=Role.USABLE,
    compares=True,
    layers=(Layer("change", "distance", explain_change, is_change=True, needs_up=True),),
)
