"""The ground, and heights above it."""

from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, Role, metres_per_unit
from voxlens.jobs._definition import Job, Reach, Surroundings
from voxlens.jobs._explain_ground import explain_ground
from voxlens.jobs._explain_height import explain_height
from voxlens.jobs._layer import Layer
from voxlens.jobs._parameters import Kind, Parameter
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.survey import (
    BLEND_POWER,
    CELL,
    RADIUS,
    TOLERANCE,
    WIDTH,
    GroundSurface,
    SurveyScan,
    find_ground,
    ground,
    ground_reach,
    height_above_ground,
)

_CELL = Parameter(
    "cell",
    Kind.LENGTH,
    "Cell",
    "the edge of the cells whose lowest points are judged first",
    metres=CELL,
)
_WIDTH = Parameter(
    "width", Kind.LENGTH, "Widest object", "of the widest building to remove", metres=WIDTH
)
_SLOPE = Parameter(
    "slope", Kind.POSITIVE, "Slope", "how steep the flanks of a ridge may be, as rise over run"
)
_TOLERANCE = Parameter(
    "tolerance",
    Kind.HEIGHT,
    "Off level by",
    "how far from level ground a point may lie",
    metres=TOLERANCE,
)


def _reach_of_ground(cloud: PointCloud, **settings: Any) -> Reach:
    _ground_of_part(cloud[:0], "host", settings)  # refuses settings that do not fit together
    metres = metres_per_unit(cloud)[0]
    width = _WIDTH.length_in(cloud, settings["width"])
    cell = _CELL.length_in(cloud, settings["cell"])
    return Reach(ground_reach(width * metres, cell * metres) / metres)


def _ground_on_tile(tile: Surroundings, device: Any, **settings: Any) -> np.ndarray:
    tile.borrow_buffer(tile.buffer)
    mask = tile.has(Role.CANDIDATE)
    mask[mask] = _ground_of_part(tile.cloud()[mask], device, settings)
    return mask[tile.own]


def _ground_of_part(cloud: PointCloud, device: Any, settings: dict[str, Any]) -> np.ndarray:
    """As `ground`, but a sliver of a survey is not mistaken for a scan in degrees."""
    scan = SurveyScan(cloud, device, whole=False)
    return scan.call.read(find_ground(scan, **settings))


GROUND = Job(
    name="ground",
    summary="class 2 for the bare ground",
    function=ground,
    writes=("ground",),
    parameters=(_CELL, _WIDTH, _SLOPE, _TOLERANCE),
    reach=_reach_of_ground,
    takes=Role.CANDIDATE,
    needs_metres=True,
    on_tile=_ground_on_tile,
    layers=(
        Layer(
            "ground",
            "ground",
            explain_ground,
            mask_names=("other", "ground"),
            mask_color="#a6761d",
            needs_3d=True,
        ),
    ),
)

_BLEND_K = Parameter(
    "ground_k",
    Kind.COUNT,
    "Blend of k points",
    "measure from a blend of this many ground points",
    keyword="k",
    most=MOST_NEIGHBORS,
    otherwise="triangles",
)
_BLEND_POWER = Parameter(
    "power",
    Kind.NON_NEGATIVE,
    "Blend's power",
    "of the distance in a blend's weights",
    otherwise=f"{BLEND_POWER:g}, if blended",
)
_RADIUS = Parameter(
    "ground_radius",
    Kind.LENGTH,
    "Reach",
    "leave out ground beyond this distance",
    keyword="radius",
    metres=RADIUS,
)


def _reach_of_height(cloud: PointCloud, radius: float | None, **_: Any) -> Reach:
    return Reach(_RADIUS.length_in(cloud, radius))


def _heights_on_tile(tile: Surroundings, device: Any, **settings: Any) -> np.ndarray:
    """Borrows only ground points, and measures only the tile's own."""
    tile.borrow_buffer(tile.buffer, Role.GROUND)
    return GroundSurface(tile.cloud(), tile.has(Role.GROUND), device, **settings).heights(tile.own)


def _no_ground_nearby(radius: float | None, **_: Any) -> str:
    within = _RADIUS.default_in_words if radius is None else f"{radius:g}"
    return f"no ground within {within}, and so no height"


HEIGHT = Job(
    name="height",
    summary="HeightAboveGround",
    function=height_above_ground,
    writes=("HeightAboveGround",),
    parameters=(_BLEND_K, _BLEND_POWER, _RADIUS),
    reach=_reach_of_height,
    needs_ground=True,
    needs_metres=True,
    stored_as=np.float32,
    on_tile=_heights_on_tile,
    if_missing=_no_ground_nearby,
    layers=(
        Layer(
            "height above ground",
            "HeightAboveGround",
            explain_height,
            is_height=True,
            needs_3d=True,
        ),
    ),
)
