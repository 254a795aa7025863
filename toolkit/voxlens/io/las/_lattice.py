"""Chooses the scales and offsets under which every coordinate is an int32.

The coordinates that they can express are called their lattice.
"""

import math
from typing import NamedTuple

import laspy
import numpy as np

from voxlens.cloud import PointCloud, unit_sizes
from voxlens.io._columns import unlike_the_first
from voxlens.io.las._crs import crs_of

INT32_MAX = 2**31 - 1
# In metres. A degree is over this, and a grad too.
DEGREE_OR_MORE = 60_000.0
# In metres. A length's scale would be far too coarse for a larger unit, such as a degree.
LARGE_UNIT = 100.0
# In metres: the 1e-7 degrees that LAS files commonly have.
COARSEST_STEP = 0.0112
# The powers of ten that a scale gives up, so that clouds which are yet to come can be reached too.
# With two, a file reaches 214 km or 214 degrees each way.
SPARE_DIGITS = 2


class _Axis(NamedTuple):
    name: str
    values: np.ndarray
    low: float
    high: float
    unit: float  # in metres, at the equator

    def fits(self, scale: float, offset: float) -> bool:
        return max(self.high - offset, offset - self.low) <= abs(scale) * INT32_MAX

    def lies_on(self, scale: float, offset: float) -> bool:
        """Whether all values are on this lattice, as they are until the points are moved."""
        if not self.fits(scale, offset):
            return False
        shifted = self.values.astype(np.float64) - offset
        rounding = 4 * np.spacing(max(-self.low, self.high, abs(offset)))
        return bool((np.abs(shifted - scale * np.rint(shifted / scale)) <= rounding).all())

    def is_too_coarse(self, scale: float) -> bool:
        return self.unit > LARGE_UNIT and abs(scale) * self.unit > COARSEST_STEP


def lattice_for(
    cloud: PointCloud, losses: list[str], leave_room: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The scales and offsets: those in the metadata, as far as they suit the points.

    With `leave_room`, they also reach well beyond the points, for clouds that are yet to come.
    """
    metadata, axes = cloud.metadata, _axes_of(cloud, cloud.crs)
    if "scales" not in metadata:
        chosen = [_finest(axis, SPARE_DIGITS if leave_room else 0, losses) for axis in axes]
        return tuple(np.transpose(chosen))

    scales = np.broadcast_to(metadata["scales"], 3).astype(float)
    offsets = np.broadcast_to(metadata.get("offsets", 0), 3).astype(float)
    if not (scales.all() and np.isfinite([scales, offsets]).all()):
        raise ValueError(f"the metadata's scales {scales} and offsets {offsets} are unusable")
    records = [*metadata.get("vlrs", []), *metadata.get("evlrs", [])]
    declared, _ = crs_of(records, metadata.get("global_encoding", 0))
    units_as_read = unit_sizes(declared or cloud.crs)
    width = max(axis.high - axis.low for axis in axes[:2])
    chosen = [
        _inherited(*each, width, leave_room, losses)
        for each in zip(axes, scales, offsets, units_as_read, strict=True)
    ]
    return tuple(np.transpose(chosen))


def check_fits(cloud: PointCloud, first: PointCloud, header: laspy.LasHeader) -> None:
    """Refuses a cloud that is out of the header's reach, or that needs a finer scale."""
    accepted = np.minimum(np.abs(header.scales), np.abs(first.metadata.get("scales", np.inf)))
    finer = np.abs(cloud.metadata.get("scales", np.inf)) < accepted
    lattice = zip(_axes_of(cloud, first.crs), header.scales, header.offsets, finer, strict=True)
    for axis, scale, offset, is_finer in lattice:
        if not axis.fits(scale, offset):
            raise unlike_the_first("lies too far away for the scales and offsets")
        # The first cloud may have lain on a lattice of degrees, a metre or more apart, by chance.
        if (is_finer or axis.is_too_coarse(scale / 100)) and not axis.lies_on(scale, offset):
            raise unlike_the_first(f"needs a finer scale for {axis.name} than the {scale:g}")


def _inherited(
    axis: _Axis,
    scale: float,
    offset: float,
    unit_as_read: float,
    width: float,
    leave_room: bool,
    losses: list[str],
) -> tuple[float, float]:
    """The scale and offset for one axis, starting from those of the file that was read.

    The metadata keeps its scale through reprojection and scaling, so it may be in another unit.
    """
    spare_digits = SPARE_DIGITS if leave_room else 0
    is_horizontal = axis.name != "z"
    would_collapse = is_horizontal and 0 < width < 10 * abs(scale)
    if (axis.is_too_coarse(scale) or would_collapse) and not axis.lies_on(scale, offset):
        if leave_room and axis.unit > LARGE_UNIT:
            spare_digits = 1  # which reaches 21 degrees each way
        return _finest(axis, spare_digits, losses)

    on_a_map = is_horizontal and axis.unit <= LARGE_UNIT and max(-axis.low, axis.high) > 360
    was_an_angle = (unit_as_read > LARGE_UNIT >= axis.unit) or (on_a_map and abs(scale) <= 1e-7)
    if was_an_angle and not axis.lies_on(scale, offset):
        return _finest(axis, spare_digits, losses)

    # From feet to metres, the same scale would round three times as much.
    if 1.01 * unit_as_read < axis.unit <= LARGE_UNIT and not axis.lies_on(scale, offset):
        scale = float(f"{scale / 10:.15g}")

    # Points that were moved keep their lattice, about a new offset.
    middle = axis.low / 2 + axis.high / 2
    moved = offset + scale * float(np.rint((middle - offset) / scale))
    is_cramped = leave_room and not axis.fits(scale / 2, offset) and not axis.lies_on(scale, offset)
    for choice in (moved,) if is_cramped else (offset, moved):
        if axis.fits(scale, choice):
            return scale, choice
    return _finest(axis, spare_digits, losses, wanted=abs(scale))


def _finest(
    axis: _Axis, spare_digits: int, losses: list[str], wanted: float | None = None
) -> tuple[float, float]:
    """The finest power of ten that fits, down to 1e-6 or for degrees 1e-9, and a central offset.

    A scale that is coarser than `wanted`, or else than 1e-3 or 1e-7 degrees, counts as a loss.
    """
    finest, enough = -6, -3
    if axis.unit > LARGE_UNIT:
        enough = math.floor(math.log10(COARSEST_STEP / axis.unit))
        finest = enough - 2
    offset = float(round(axis.low / 2 + axis.high / 2))
    scales = (float(f"1e{exponent}") for exponent in range(finest + spare_digits, 300))
    scale = next(scale for scale in scales if axis.fits(scale, offset))
    if scale > (wanted or float(f"1e{enough}")):
        losses.append(f"{axis.name} more finely than {scale:g}, from {axis.low:g} to {axis.high:g}")
    return scale, offset


def _axes_of(cloud: PointCloud, crs: str | None) -> list[_Axis]:
    points, axes = cloud.points if len(cloud) else np.zeros((1, 3)), []
    for name, values, unit in zip("xyz", points.T, unit_sizes(crs), strict=True):
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            row = int(np.argmin(np.isfinite(values)))
            raise ValueError(
                f"points[{row}] is {points[row]}, but LAS holds finite points only; "
                "write cloud[np.isfinite(cloud.points).all(axis=1)]"
            )
        # Files that claim degrees are often in metres.
        is_mislabelled = unit > DEGREE_OR_MORE and max(-low, high) > 400
        axes.append(_Axis(name, values, low, high, 1.0 if is_mislabelled else unit))
    return axes
