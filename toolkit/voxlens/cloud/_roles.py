"""Which points take part in a job, and as what. Functions, commands and pages all ask here."""

import enum
from collections.abc import Collection
from typing import Any

import numpy as np

from voxlens.cloud._bounds import Bounds
from voxlens.cloud._cloud import PointCloud
from voxlens.cloud._missing import is_withheld
from voxlens.runtime import Array, Call, describe, kernels, point_array

# Classes of the LAS specification.
NEVER_CLASSIFIED = 0
UNCLASSIFIED = 1
GROUND = 2
LOW_NOISE = 7
KEY_POINT = 8
WATER = 9
HIGH_NOISE = 18
NOISE = (LOW_NOISE, HIGH_NOISE)
GROUND_CLASSES = (GROUND, KEY_POINT, WATER)


class Role(enum.IntFlag):
    """The part that a point can play in a job. Each role after USABLE implies USABLE."""

    FINITE = kernels.FINITE_ROLE
    USABLE = kernels.USABLE_ROLE  # finite, and neither withheld nor noise
    CANDIDATE = kernels.CANDIDATE_ROLE  # a last return, so it may prove to be ground
    GROUND = 8  # of one of the ground classes
    NAMES_GROUND = 16  # shows that the ground was classified, which water alone does not
    CLASSIFIED = 32  # of a class above 1


class Roles:
    """A cloud's points on a device, and a byte of `Role`s for each.

    `present` has the roles that any point has. `box` and `z_range` are those of the usable points,
    or None. If `cloud` is no `PointCloud`, every finite point is usable.
    """

    def __init__(
        self, call: Call, cloud: Any, points: Array, ground_classes: Collection[int] | None = None
    ) -> None:
        self.call, self.points = call, points
        self.bits, corners = call.empty((len(points),), np.uint8), call.empty((6,), points.dtype)
        labels, table = _labels(call, cloud), call.constant(_class_roles(ground_classes))
        self.present = Role(
            call.run(kernels.assign_roles, point_array(points), labels, table, self.bits, corners)
        )
        self.box: Bounds | None = None
        self.z_range: tuple[float, float] | None = None
        if Role.USABLE in self.present:
            xmin, ymin, zmin, xmax, ymax, zmax = call.read(corners).tolist()
            self.box, self.z_range = Bounds(xmin, ymin, xmax, ymax), (zmin, zmax)

    def rows(self, role: Role, without: int = 0, start: int = 0, stop: int | None = None) -> Array:
        """The int32 indices, counted from `start`, of the points with `role` and not `without`."""
        bits = self.bits.rows(start, len(self.bits) if stop is None else stop)
        rows = self.call.empty(bits.shape, np.int32)
        count = self.call.run(kernels.rows_with_roles, bits, len(rows), role, without, rows)
        return rows.rows(0, count)

    def set_ground(self, mask: Array) -> None:
        """Gives the role GROUND to the usable points in `mask`, and takes it from all others."""
        self.call.run(kernels.replace_role, self.bits, len(self.bits), Role.GROUND, mask)


def roles_of(cloud: PointCloud) -> np.ndarray:
    """A NumPy array with a uint8 of `Role`s for each point."""
    call = Call("host")
    return call.give(Roles(call, cloud, describe(cloud.points, "points")).bits)


def has_role(cloud: PointCloud, role: Role) -> np.ndarray:
    return roles_of(cloud) & np.uint8(role) > 0


def is_usable(cloud: PointCloud) -> np.ndarray:
    return has_role(cloud, Role.USABLE)


def classes_of(cloud: PointCloud) -> np.ndarray:
    """Each point's class as a byte, as `Roles` reads it. Without classes, all are unclassified."""
    if "classification" not in cloud:
        return np.full(len(cloud), UNCLASSIFIED, np.uint8)
    return _as_bytes(_column(cloud, "classification"))


def _class_roles(ground_classes: Collection[int] | None) -> np.ndarray:
    table = np.full(256, Role.USABLE | Role.CANDIDATE | Role.CLASSIFIED, np.uint8)
    table[[NEVER_CLASSIFIED, UNCLASSIFIED]] = Role.USABLE | Role.CANDIDATE
    table[list(ground_classes or GROUND_CLASSES)] |= np.uint8(Role.GROUND)
    table[list(ground_classes or [GROUND])] |= np.uint8(Role.NAMES_GROUND)
    table[list(NOISE)] = 0
    return table


def _labels(call: Call, cloud: Any) -> kernels.PointLabels:
    classes = withheld = numbers = counts = None
    if isinstance(cloud, PointCloud):
        if "classification" in cloud:
            classes = call.constant(_as_bytes(_column(cloud, "classification")))
        if "withheld" in cloud:
            withheld = call.constant(is_withheld(cloud))
        if "return_number" in cloud and "number_of_returns" in cloud:
            numbers = call.constant(_as_bytes(_column(cloud, "return_number")))
            counts = call.constant(_as_bytes(_column(cloud, "number_of_returns")))
    return kernels.PointLabels(classes, withheld, numbers, counts)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """The values as uint8. A number that no byte holds becomes 255, and NaN or text becomes 0."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        return np.zeros(len(values), np.uint8)
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    narrow[narrow != values] = 255
    narrow[np.isnan(values)] = 0
    return narrow


def _column(cloud: PointCloud, name: str) -> np.ndarray:
    """One value for each point, from (n,) or from (n, 1) as Open3D has it."""
    values = cloud[name]
    if values.size != len(cloud):
        raise ValueError(f"attribute {name!r} has shape {values.shape}; expected one value a point")
    return values.reshape(len(cloud))
