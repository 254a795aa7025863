"""The ground filter. docs/terrain.md explains its steps."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.neighbors import knn
from voxlens.reduce import index_reduce
from voxlens.survey._opening import highest_around, standing_out

_PIT_RADIUS, _PIT_SLOPE = 5, 2.0
_BUSH_RADIUS = 2  # metres: what falls at this radius or less is too small to be a landform
_NEIGHBORS, _SUPPORT, _ROUNDS = 8, 3, 8
_LONGEST_LINK = 6  # metres
_PLANE_POINTS = 6
_SLOPE_SCALE = 1.25  # metres of tolerance for each unit of slope, as in SMRF
_ROWS_AT_ONCE = 1 << 13  # so that the arithmetic on their neighbours stays in the cache


class Filter(NamedTuple):
    """Lengths are in cells, and a `metre` is so many. `widest` is a radius."""

    widest: int
    slope: float
    tolerance: float
    metre: float
    device: Any

    def apply(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """x and y start near 0."""
        column, row = x.astype(np.intp), y.astype(np.intp)
        shape = int(row.max()) + 1, int(column.max()) + 1
        cells, z = row * shape[1] + column, z.astype(np.float32)
        places = np.stack([x, y], axis=1, dtype=np.float32)
        lowest = index_reduce(
            z, cells, shape[0] * shape[1], reduce="min", fill=np.nan, device=self.device
        )
        bare, doubtful = self._opened(lowest.reshape(shape))

        seeds = np.flatnonzero(z == lowest.take(cells))
        at = cells.take(seeds)
        grown = self._grown(places.take(seeds, 0), z.take(seeds), bare.take(at), doubtful.take(at))
        seeds = seeds[grown]
        seeds = seeds[~self._spikes(places.take(seeds, 0), z.take(seeds))]

        found = np.zeros(len(z), bool)
        found[seeds] = True
        # Most of a forest is far above any ground near it, and needs no search.
        lowest.fill(-np.inf)
        lowest[cells.take(seeds)] = z.take(seeds)
        tops = highest_around(lowest.reshape(shape), max(round(3 * self.metre), 1))
        ceiling = np.where(tops == -np.inf, np.inf, tops + (self.tolerance + 2 * self.metre))
        rest = np.flatnonzero(~found & (z <= ceiling.take(cells)))
        if len(seeds):
            ground, others = ((places.take(rows, 0), z.take(rows)) for rows in (seeds, rest))
            found[rest] = self._on_planes(*ground, *others)
        return found

    def _opened(self, lowest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells that are bare, and those that may yet prove to be."""
        radii = standing_out(lowest, self.slope, self.widest)
        # Pits are sought among bare cells alone, or each gap in a canopy would be one.
        upside_down = np.where(radii == 0, -lowest, np.nan)
        pits = standing_out(upside_down, _PIT_SLOPE, _PIT_RADIUS) > 0
        if pits.any():  # the ground between them has fallen to their depth
            radii = standing_out(np.where(pits, np.nan, lowest), self.slope, self.widest)
        return (radii == 0) & ~pits, (radii > _BUSH_RADIUS * self.metre) | pits

    def _grown(
        self, places: np.ndarray, z: np.ndarray, bare: np.ndarray, doubtful: np.ndarray
    ) -> np.ndarray:
        """An opening also cuts off ridges and terraces, but those join the ground with no step."""
        asked, known = np.flatnonzero(doubtful), np.flatnonzero(doubtful | bare)
        longest = _LONGEST_LINK * self.metre
        distances, nearest = knn(
            places[known], places[asked], _NEIGHBORS + 1, radius=longest, device=self.device
        )
        others = known.take(nearest)
        step = np.abs(z.take(others) - z.take(asked)[:, None])
        smooth = (nearest >= 0) & (step <= self.tolerance + 2 * self.slope * distances)
        # Plants are rough, though a few of their points may line up. A point is its own nearest.
        smooth &= smooth.sum(axis=1, keepdims=True) - 1 > _NEIGHBORS // 2
        for _ in range(_ROUNDS):
            bare[asked] |= (smooth & bare.take(others)).sum(axis=1) >= _SUPPORT
        return bare

    def _spikes(self, places: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A shrub is above nearly all its neighbours; the brink of a cliff is level with some."""
        longest = _LONGEST_LINK * self.metre
        nearest = knn(places, places, _NEIGHBORS + 1, radius=longest, device=self.device)[1]
        below, limit = np.zeros(len(z), np.uint8), z - self.tolerance
        heights = np.append(z, np.float32(np.inf))  # for the padding
        for others in nearest.T:
            below += heights.take(others) < limit
        return below >= _NEIGHBORS - 1

    def _on_planes(
        self, places: np.ndarray, z: np.ndarray, other_places: np.ndarray, other_z: np.ndarray
    ) -> np.ndarray:
        """Whether each other point is near the plane that fits its nearest ground points."""
        count = min(_PLANE_POINTS, len(z))
        distances, nearest = knn(places, other_places, count, device=self.device)
        axes = [*np.ascontiguousarray(places.T), z]
        near = np.empty(len(other_z), bool)
        for first in range(0, len(near), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            indices, own = (
                nearest[rows].T.astype(np.intp, "C"),
                (*other_places[rows].T, other_z[rows]),
            )
            dx, dy, dz = (axis.take(indices) - at for axis, at in zip(axes, own, strict=True))
            rise, slope = _fit(dx, dy, dz, 1 / (distances[rows].T.copy() + 0.5) ** 2)
            near[rows] = np.abs(rise) <= self.tolerance + _SLOPE_SCALE * self.metre * slope
        return near


def _fit(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of points, its plane's height at the origin, and its slope."""
    weights /= weights.sum(axis=0)

    def mean(*factors: np.ndarray) -> np.ndarray:
        return np.einsum(",".join(["kn"] * (len(factors) + 1)) + "->n", weights, *factors)

    mean_x, mean_y, mean_z = mean(x), mean(y), mean(z)
    x, y = x - mean_x, y - mean_y
    # The ridge term makes the plane level across points that lie in a line.
    xx, yy, xy, xz, yz = mean(x, x) + 0.1, mean(y, y) + 0.1, mean(x, y), mean(x, z), mean(y, z)
    with np.errstate(all="ignore"):
        determinant = xx * yy - xy * xy
        along_x, along_y = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
        return mean_z - along_x * mean_x - along_y * mean_y, np.sqrt(along_x**2 + along_y**2)
