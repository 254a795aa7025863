"""The dashboard's ground and heights, and the ground points that give one point its level."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, Role, has_role, horizontal_crs, is_finite, metres_per_unit
from voxlens.inspection._analysis import Analysis, Near
from voxlens.inspection._sight import upright
from voxlens.inspection._summaries import sample_rows
from voxlens.neighbors import NeighborIndex, neighbor_weights, triangles
from voxlens.survey import (
    BLEND_K,
    BLEND_POWER,
    RADIUS,
    TOLERANCE,
    GroundSurface,
    ground,
    height_above_ground,
)

_MOST_SAMPLED = 20_000


class Support(NamedTuple):
    """The corners of the triangle under a point, or else the ground points that are blended."""

    near: Near
    levels: np.ndarray
    weights: np.ndarray
    is_triangle: bool

    @property
    def level(self) -> float:
        return float(self.weights @ self.levels) if len(self.levels) else np.nan


class Terrain(Analysis):
    """`cloud` is the scan stood upright, and `mask` its ground."""

    mask: np.ndarray

    @cached_property
    def cloud(self) -> PointCloud:
        kept, up = self.scan.kept, self.parameters.up
        if up == "z":
            return kept
        return PointCloud(upright(self.points, up), kept.attributes, horizontal_crs(kept.crs))

    @property
    def height_unit(self) -> str:
        return self.scan.height_unit(self.parameters.up)

    @cached_property
    def classified(self) -> np.ndarray:
        """The ground that the file itself names."""
        return has_role(self.cloud, Role.GROUND) & has_role(self.cloud, Role.NAMES_GROUND).any()

    @property
    def radius(self) -> float:
        return self.parameters.ground_radius or RADIUS / metres_per_unit(self.cloud)[0]

    @cached_property
    def _ground(self) -> tuple[np.ndarray, NeighborIndex]:
        rows = np.flatnonzero(self.mask)
        return rows, NeighborIndex(self._places(rows), device=self.device)

    def _places(self, rows: np.ndarray | list[int]) -> np.ndarray:
        return self.cloud.points[rows, :2].astype(np.float64)

    def _ground_around(self, point: int) -> Near:
        """All within the radius, as seen from above, nearest first."""
        rows, index = self._ground
        distances, found = index.radius(self._places([point]), self.radius)[:2]
        return Near(rows[found], distances)

    def _triangle(self, point: int, around: Near) -> Support | None:
        places, z = self._places(around.rows), self.cloud.points[around.rows, 2].astype(np.float64)
        (weights,), (corners,) = triangles(places, self._places([point]), device=self.device)
        if corners[0] < 0:
            return None
        # Points in one place make one corner, at their mean height.
        levels = [z[(places == places[corner]).all(axis=1)].mean() for corner in corners]
        near = Near(around.rows[corners], around.distances[corners])
        return Support(near, np.array(levels), weights, is_triangle=True)

    def _blend(
        self, point: int, around: Near, k: int | None = None, power: float | None = None
    ) -> Support:
        near = Near(*(each[: k or BLEND_K] for each in around))
        weights = np.zeros(len(near.rows))
        if len(weights):
            places, power = self._places(near.rows), BLEND_POWER if power is None else power
            order, shares = neighbor_weights(
                places, self._places([point]), len(places), power, float
            )
            weights[order[0]] = shares[0]
        levels = self.cloud.points[near.rows, 2].astype(np.float64)
        return Support(near, levels, weights, is_triangle=False)


class Ground(Terrain):
    uses = ("cell", "width", "slope", "tolerance", "up")

    def _compute(self) -> np.ndarray:
        options = {name: getattr(self.parameters, name) for name in self.uses[:-1]}
        self.mask = ground(self.cloud, **options, device=self.device)
        self.candidates = has_role(self.cloud, Role.CANDIDATE)
        self.tolerance = self.parameters.tolerance or TOLERANCE / metres_per_unit(self.cloud)[1]
        return self.mask

    def support(self, point: int) -> Support:
        """By the other ground points, since a point would otherwise be its own evidence."""
        around = self._ground_around(point)
        around = around.without(point, len(around.rows))
        return self._triangle(point, around) or self._blend(point, around)

    @cached_property
    def sampled_heights(self) -> np.ndarray:
        points = self.cloud.points[sample_rows(len(self.cloud), _MOST_SAMPLED)]
        return GroundSurface(self.cloud, self.mask, self.device).heights_of(
            points[is_finite(points)]
        )


class Height(Terrain):
    uses: tuple[str, ...] = ("ground_k", "power", "ground_radius", "up")

    def _compute(self) -> np.ndarray:
        given, self.mask = self.parameters, self.classified
        if not self.mask.any():
            self.uses = (*self.uses[:-1], *Ground.uses)
            self.mask = self.owner.get("ground", given).values
        return height_above_ground(
            self.cloud,
            self.mask,
            k=given.ground_k,
            power=given.power,
            radius=self.radius,
            device=self.device,
        )

    @property
    def is_linear(self) -> bool:
        return self.parameters.ground_k is None and self.parameters.power is None

    def support(self, point: int) -> Support:
        given, around = self.parameters, self._ground_around(point)
        triangle = self._triangle(point, around) if self.is_linear else None
        return triangle or self._blend(point, around, given.ground_k, given.power)
