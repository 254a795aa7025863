"""The LAS scales and offsets under which the points of several inputs keep their precision."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, in_degrees, is_finite, same_horizontal_crs, unit_sizes
from voxlens.io import format_of
from voxlens.runtime import users_stacklevel
from voxlens.tiles.convert._inputs import Input, Inputs

_MOST_STEPS = 2**31 - 1  # LAS stores a coordinate as an int32


class Lattice(NamedTuple):
    """LAS holds the coordinates `offsets + scales * n`, for whole numbers n."""

    scales: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, metadata: dict) -> "Lattice":
        given = metadata["scales"], metadata.get("offsets", 0)
        return cls(*(np.broadcast_to(numbers, 3).astype(np.float64) for numbers in given))

    @classmethod
    def finest(cls, schema: PointCloud) -> "Lattice":
        """The finest that `write` chooses for a cloud without scales."""
        across = 1e-9 if in_degrees(schema) else 1e-6
        return cls(np.array([across, across, 1e-6]), np.zeros(3))

    def rounded(self, points: np.ndarray) -> np.ndarray:
        steps = points - self.offsets
        steps /= self.scales
        np.rint(steps, out=steps)
        steps *= self.scales
        steps += self.offsets
        return steps

    def holds(self, points: np.ndarray) -> bool:
        points = points[is_finite(points)]
        rounding = 4 * np.spacing(np.maximum(np.abs(points), np.abs(self.offsets)))
        return bool((np.abs(self.rounded(points) - points) <= rounding).all())

    def reaching(self, points: np.ndarray) -> "Lattice":
        """The same lattice, with an offset moved to the points' middle if they are out of reach."""
        low, high = points.min(axis=0), points.max(axis=0)
        reach = np.abs(self.scales) * _MOST_STEPS
        is_near = np.maximum(high - self.offsets, self.offsets - low) <= reach
        middle = [_decimal(each) for each in self.rounded(np.rint(low / 2 + high / 2, dtype=float))]
        return Lattice(self.scales, np.where(is_near, self.offsets, middle))


def common_lattice(inputs: Inputs) -> Lattice | None:
    """The output's lattice, or None if an input has none: the writer then takes the finest."""
    files = [file for file in inputs.files if file.tile.points != 0] or inputs.files
    if not all(map(_has_lattice, files)):
        return None
    lattices = [Lattice.of(file.metadata) for file in files]
    scales, offsets = np.swapaxes(lattices, 0, 1)  # each has a row for each file
    target, finest = inputs.schema.crs, Lattice.finest(inputs.schema).scales
    chosen, rounded = [], []
    for axis, name in enumerate("xyz"):
        if inputs.reprojects and any(_moves(file.crs, target, axis) for file in files):
            units = [unit_sizes(file.crs)[axis] / unit_sizes(target)[axis] for file in files]
            chosen.append((min(map(_in_new_unit, np.abs(scales[:, axis]), units)), 0.0))
            continue
        scale = _common_scale(scales[:, axis], offsets[:, axis], finest[axis])
        if scale is None:
            scale = min(finest[axis], np.abs(scales[:, axis]).min())
            rounded.append(f"{name} is rounded to {scale:g}")
        chosen.append((scale, offsets[0, axis]))
    if rounded:
        warnings.warn(
            f"no LAS scale suits the scales and offsets of all the inputs, so {', '.join(rounded)}",
            stacklevel=users_stacklevel(),
        )
    return Lattice(*np.transpose(chosen))


def _has_lattice(file: Input) -> bool:
    """Whether the points lie on their scales. An NPZ keeps those even after its points move."""
    if "scales" not in file.metadata:
        return False
    if format_of(file.tile.path).name == "LAS":
        return True
    lattice = Lattice.of(file.metadata)
    return all(lattice.holds(chunk.points) for chunk in file.reader.chunks(file.tile))


def _moves(source: str | None, target: str | None, axis: int) -> bool:
    """Whether reprojection takes this axis off its lattice. A new height datum is not counted."""
    if unit_sizes(source)[axis] != unit_sizes(target)[axis]:
        return True
    return axis < 2 and not same_horizontal_crs(source, target)


def _in_new_unit(scale: float, new_units_in_the_old: float) -> float:
    """The same scale in a like unit, and otherwise the next finer power of ten."""
    if math.isclose(new_units_in_the_old, 1, rel_tol=0.01):
        return scale
    return float(f"1e{math.floor(math.log10(scale * new_units_in_the_old) + 1e-9)}")


def _common_scale(scales: np.ndarray, offsets: np.ndarray, finest: float) -> float | None:
    """The coarsest that divides every scale and every difference of offsets, down to `finest`."""
    shifts, rounding = offsets - offsets[0], 4 * np.spacing(np.abs(offsets).max())
    for step in (np.abs(scales).min(), finest):
        per_scale, per_shift = np.rint(scales / step), np.rint(shifts / step)
        divides_scales = np.allclose(per_scale * step, scales, rtol=1e-15, atol=0)
        if divides_scales and np.allclose(per_shift * step, shifts, rtol=0, atol=rounding):
            steps = math.gcd(*map(int, per_scale), *map(int, per_shift))
            return step if steps == 1 else _decimal(steps * step)
    return None


def _decimal(number: float) -> float:
    """Without the noise that arithmetic leaves in the last digit."""
    return float(f"{number:.15g}")
