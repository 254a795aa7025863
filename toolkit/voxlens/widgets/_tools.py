"""The section and the ruler: between the user's coordinates and the canvas's, and in words."""

import math
from typing import Any, NamedTuple

import numpy as np
import traitlets as t

from voxlens.cloud import axis_units, in_degrees, parsed_crs
from voxlens.inspection import UP_AXES
from voxlens.jobs import number
from voxlens.runtime import finite_numbers, positive_number
from voxlens.widgets._layers import Space, in_3d
from voxlens.widgets._traits import Refused, refusing


class Section(NamedTuple):
    """A slab: a point in its middle, as stored; its unit normal; and its thickness."""

    point: tuple[float, ...]
    normal: tuple[float, ...]
    thickness: float

    @classmethod
    def of_slab(cls, slab: list[float], space: Space) -> "Section":
        return cls(tuple((slab[:3] / space.lengths).tolist()), tuple(slab[3:6]), slab[6])

    def slab(self, space: Space) -> list[float]:
        return [*(space.lengths * self.point).tolist(), *self.normal, self.thickness]

    def in_words(self, space: Space) -> str:
        where = f"through {_place(self.point, space)}"
        for axis, part in enumerate(self.normal):
            if abs(part) == 1:
                where = f"at {'xyz'[axis]} = {_coordinate(self.point[axis], axis, space)}"
        return f"The section is {where}, and {number(self.thickness, 3)} {space.unit} thick."

    def misses(self, corners: np.ndarray, space: Space) -> bool:
        """Return whether some places all lie on one side of the slab."""
        offsets = (corners - space.lengths * self.point) @ self.normal
        return bool(max(offsets.min(), -offsets.max()) > self.thickness / 2)


class SectionTrait(t.TraitType[Section | None, Any]):
    def validate(self, obj: Any, value: Any) -> Section:
        if not isinstance(value, tuple | list) or len(value) != 3:
            raise Refused(f"section is {value!r}; expected None or (point, normal, thickness)")
        with refusing():
            point, normal = (
                in_3d(finite_numbers(part, f"the section's {name}", (3,), (2,))[None])[0]
                for name, part in zip(("point", "normal"), value, strict=False)
            )
            thickness = positive_number(value[2], "the section's thickness")
        if not (length := math.hypot(*normal)):
            raise Refused("the section's normal is 0; expected a direction, such as (0, 0, 1)")
        if not math.isclose(length, 1, rel_tol=1e-12):  # so that a section that is read can be set
            normal /= length
        return Section(tuple(point.tolist()), tuple(normal.tolist()), thickness)


class RulerTrait(t.TraitType[np.ndarray | None, Any]):
    def validate(self, obj: Any, value: Any) -> np.ndarray:
        with refusing():
            ends = in_3d(finite_numbers(value, "measured", (2, 3), (2, 2)))
        ends.flags.writeable = False
        return ends


def ruler_offset(ends: np.ndarray, space: Space) -> np.ndarray:
    """Return the step between two stored points, in the unit of distances."""
    offset = (ends[1] - ends[0]) * space.lengths
    if in_degrees(space.frame):  # where a degree's length changes across the view
        azimuth, _, along = parsed_crs(space.frame.crs).get_geod().inv(*ends[:, :2].ravel())
        offset[:2] = along * np.sin(np.radians(azimuth)), along * np.cos(np.radians(azimuth))
    return offset


def ruler_label(ends: np.ndarray, space: Space) -> str:
    return f"{number(math.hypot(*ruler_offset(ends, space)), 5)} {space.unit}"


def ruler_in_words(ends: np.ndarray, space: Space, up: str) -> str:
    right, ahead, rise = np.array(UP_AXES[up]) @ ruler_offset(ends, space)
    return (
        f"From {_place(ends[0], space)} to {_place(ends[1], space)} is {ruler_label(ends, space)}: "
        f"{number(math.hypot(right, ahead), 5)} across and {number(abs(rise), 5)} "
        f"{'down' if rise < 0 else 'up'}."
    )


def _place(point: Any, space: Space) -> str:
    return f"({', '.join(_coordinate(value, axis, space) for axis, value in enumerate(point))})"


def _coordinate(value: float, axis: int, space: Space) -> str:
    """Give a thousandth of a length's unit, and four digits at the least."""
    decimals = 8 if axis_units(space.frame)[axis] == "°" else 3
    return f"{value:.{decimals}f}" if abs(value) >= 1 else f"{value:.4g}"
