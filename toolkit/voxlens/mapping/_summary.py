"""What a registration, a map and an odometry show of themselves in a notebook."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Extent, Frame, axis_units, bounds_table, crs_in_words, picture_of
from voxlens.display import MOST_DRAWN, card, sample_rows
from voxlens.mapping._poses import axis_and_angle
from voxlens.mapping._verdict import LEAST_SUPPORT
from voxlens.runtime import counted, to_numpy


class Circumstances(NamedTuple):
    """What it takes to put a `Registration` in words, besides its fields.

    Attributes:
        centre: of the source, or None where the transform is the pose of the source's origin.
        at_rest: whether the steps came to rest, or None if that is not known.
        has_rival: another pose fits about as well.
        crs: of the clouds.
    """

    centre: tuple[float, ...] | None = None
    at_rest: bool | None = None
    has_rival: bool = False
    crs: str | None = None


class MapContents(NamedTuple):
    """A map at one moment. The points are in the units of `frame`."""

    points: np.ndarray
    voxels: int
    voxel_size: float
    max_points: int
    frame: Frame
    up: str


def registration_card(found: Any, known: Circumstances) -> str:
    transform = to_numpy(found.transform, "transform").astype(np.float64)
    unit = axis_units(Frame(known.crs))[0]
    _, _, angle = axis_and_angle(transform[:3, :3])
    facts = {
        "why": "\n".join(_reasons(found, known)),
        "distance": _distance(transform, known.centre, unit),
        "angle": f"{_number(math.degrees(angle))}°",
        "rmse": f"{_number(found.rmse)} {unit}" if found.fitness else "no point has a partner",
        "fitness": f"{found.fitness:.3f}",
        "support": "not known" if math.isnan(found.support) else f"{found.support:.3f}",
        "iterations": f"{found.iterations:,}",
    }
    return card("Registration", "trusted" if found.converged else "not trusted", facts)


def _reasons(found: Any, known: Circumstances) -> list[str]:
    if found.converged:
        if not found.iterations:
            return ["An odometry's first pose is the identity."]
        return ["The steps came to rest, and the surfaces agree and hold all six motions."]
    if found.free_motions == 6:
        return ["All six motions are free: the clouds overlap too little to measure any."]
    reasons = []
    if found.free_motions:
        are = "is" if found.free_motions == 1 else "are"
        reasons.append(
            f"{found.free_motions} of the six motions {are} free: the clouds can slide or turn on "
            "each other, and there the transform is still the guess."
        )
    elif found.support < LEAST_SUPPORT:
        reasons.append(
            f"The support is below {LEAST_SUPPORT}: too few of the surfaces agree at this pose."
        )
    if known.has_rival:
        reasons.append("Another pose fits about as well.")
    if known.at_rest is False and found.iterations:
        reasons.append(
            f"The steps had not come to rest after {counted(found.iterations, 'iteration')}."
        )
    return reasons or ["The steps did not come to rest, or another pose fits about as well."]


def _distance(transform: np.ndarray, centre: tuple[float, ...] | None, unit: str) -> str:
    """Say how far the source moves.

    The transform's last column is how far the origin moves. At map coordinates, a turn of one
    degree makes that 90 km, though the points hardly move.
    """
    rotation, shift = transform[:3, :3], transform[:3, 3]
    at_origin = f"{_number(math.hypot(*shift))} {unit}"
    if centre is None:
        return f"{at_origin}, at the source's origin"
    at_centre = f"{_number(math.dist(rotation @ centre + shift, centre))} {unit}"
    if at_centre == at_origin:
        return at_centre
    return f"{at_centre}, at the source's centre\n(the turn makes it {at_origin} at the origin)"


def _number(value: float) -> str:
    return f"{value:,.1f}" if value >= 100 else f"{round(value, 9):.3g}"


def map_card(world: MapContents) -> str:
    return _with_map("VoxelMap", _size_of(world), {"CRS": crs_in_words(world.frame)}, world)


def odometry_card(world: MapContents, poses: np.ndarray) -> str:
    unit, path = axis_units(world.frame)[0], poses[:, :3, 3]
    facts = {"map": _size_of(world)}
    if len(path):
        length, reach = np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), math.hypot(*path[-1])
        facts["path"] = f"{_number(length)} {unit}, in orange"
        facts["last pose"] = f"{_number(reach)} {unit} from the first"
    return _with_map(
        "Odometry", counted(len(path), "sweep"), facts, world, path if len(path) else None
    )


def _size_of(world: MapContents) -> str:
    return f"{counted(len(world.points), 'point')} in {counted(world.voxels, 'voxel')}"


def _with_map(
    kind: str,
    headline: str,
    facts: dict[str, str],
    world: MapContents,
    path: np.ndarray | None = None,
) -> str:
    points, frame = world.points, world.frame
    size = f"{world.voxel_size:g} {axis_units(frame)[0]}"
    facts = {"voxel size": f"{size}, with up to {counted(world.max_points, 'point')}"} | facts
    picture = picture_of(points[sample_rows(len(points), MOST_DRAWN)], frame, world.up, path=path)
    return card(kind, headline, facts, bounds_table(Extent.of(points), frame), picture)
