"""What the dashboard can compute for every point, and the evidence for one point's result."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxlens.analysis import FEATURES, cluster, features, mean_neighbor_distances, outliers
from voxlens.cloud import (
    GROUND,
    NOISE,
    PointCloud,
    Role,
    has_role,
    horizontal_crs,
    in_classes,
    is_finite,
    is_usable,
    metres_per_unit,
)
from voxlens.inspection._scan import Scan
from voxlens.inspection._sight import upright
from voxlens.inspection._summaries import sample_rows
from voxlens.inspection._voxel_size import next_round_size
from voxlens.neighbors import NeighborIndex
from voxlens.survey import RADIUS, TOLERANCE, GroundSurface, ground, height_above_ground

_MOST_SAMPLED = 20_000


class Parameters(NamedTuple):
    """None stands for a default that depends on the scan."""

    k: int = 16
    radius: float | None = None
    outlier_k: int = 8
    sigmas: float = 2.0
    cluster_radius: float | None = None
    min_points: int = 5
    cell: float | None = None
    width: float | None = None
    slope: float = 0.15
    tolerance: float | None = None
    ground_k: int = 10
    power: float = 2.0
    ground_radius: float | None = None
    up: str = "z"


class Near(NamedTuple):
    rows: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, index: NeighborIndex, place: np.ndarray, k: int, radius: float) -> "Near":
        distances, rows = (found[0] for found in index.knn(place[None], k, radius=radius))
        return cls(rows[rows >= 0], distances[rows >= 0])

    def without(self, row: int, k: int) -> "Near":
        return Near(*(each[self.rows != row][:k] for each in self))


class Analysis:
    """`values` has a row for each point. `uses` names the parameters that it depends on.

    The results are the functions' own on the cloud. `points`, for the evidence, are in one unit.
    """

    uses: tuple[str, ...]
    values: np.ndarray

    def __init__(self, owner: "Analyses", name: str, parameters: Parameters) -> None:
        self.owner, self.name, self.parameters = owner, name, parameters
        self.scan, self.points, self.device = owner.scan, owner.scan.points, owner.device
        self.values = self._compute()

    def _compute(self) -> np.ndarray:
        raise NotImplementedError

    def _near(self, point: int, k: int, radius: float = math.inf) -> Near:
        return Near.of(self.owner.index, self.points[point], k, radius)


class Shape(Analysis):
    """Normals, or one feature."""

    uses: tuple[str, ...] = ("k", "radius")

    def _compute(self) -> np.ndarray:
        k, self.radius = self.parameters.k, self.parameters.radius or math.inf
        points: PointCloud | np.ndarray = self.scan.kept  # which may know its scanners
        if self.name == "verticality":
            self.uses, points = (*self.uses, "up"), upright(self.points, self.parameters.up)
        found = features(points, k, radius=self.radius, names=self.name, device=self.device)
        return found[self.name]

    def near(self, point: int) -> Near:
        return self._near(point, self.parameters.k, self.radius)

    def plane(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their mean, and their covariance's eigenvalues and axes, greatest first."""
        points = self.points[rows].astype(np.float64)
        variances, axes = np.linalg.eigh(np.cov(points.T, bias=True))
        return points.mean(axis=0), variances[::-1].clip(0), axes.T[::-1]


class Outliers(Analysis):
    uses = ("outlier_k", "sigmas")

    def _compute(self) -> np.ndarray:
        k, sigmas = self.parameters.outlier_k, self.parameters.sigmas
        # Noise is marked, as by the function, but is nobody's neighbour.
        self.points = np.where(is_usable(self.scan.kept)[:, None], self.points, np.nan)
        self.distances = mean_neighbor_distances(self.points, k, device=self.device)
        known = self.distances[np.isfinite(self.distances)].astype(np.float64)
        known = known if len(known) else np.zeros(1)  # the scan is all noise
        self.mean, self.deviation = known.mean(), known.std(ddof=min(len(known) - 1, 1))
        self.threshold = self.mean + sigmas * self.deviation
        return outliers(self.points, k, sigmas, device=self.device) & ~self.scan.withheld

    def near(self, point: int) -> Near:
        k = self.parameters.outlier_k
        return Near.of(self._index, self.points[point], k + 1, math.inf).without(point, k)

    @cached_property
    def _index(self) -> NeighborIndex:
        has_noise = in_classes(self.scan.kept, *NOISE).any()
        return NeighborIndex(self.points, device=self.device) if has_noise else self.owner.index


class Clusters(Analysis):
    uses = ("cluster_radius", "min_points")

    def _compute(self) -> np.ndarray:
        self.radius = self.parameters.cluster_radius or next_round_size(
            self.scan.natural_size(self.device), 1
        )
        labels = cluster(self.points, self.radius, self.parameters.min_points, device=self.device)
        self.sizes = np.bincount(labels[labels >= 0])
        return labels

    def near(self, point: int, k: int) -> Near:
        """Also those beyond the radius, which show by how much it falls short."""
        return self._near(point, k)

    def counts(self, rows: np.ndarray | list[int]) -> np.ndarray:
        return self.owner.index.count(self.points[rows], self.radius)

    def nearest_core(self, point: int) -> int:
        """Of a border point, which has fewer than `min_points` within the radius."""
        rows = self.owner.index.radius(self.points[[point]], self.radius)[1]
        return int(rows[np.argmax(self.counts(rows) >= self.parameters.min_points)])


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
        return in_classes(self.cloud, GROUND) & is_usable(self.cloud)

    @property
    def radius(self) -> float:
        return self.parameters.ground_radius or RADIUS / metres_per_unit(self.cloud)[0]

    @cached_property
    def _ground(self) -> tuple[np.ndarray, NeighborIndex]:
        rows = np.flatnonzero(self.mask)
        flat = self.cloud.points[rows, :2].astype(np.float64)
        return rows, NeighborIndex(flat, device=self.device)

    def below(self, point: int, k: int) -> Near:
        """The nearest ground points, as seen from above."""
        rows, index = self._ground
        near = Near.of(index, self.cloud.points[point, :2].astype(np.float64), k, self.radius)
        return near._replace(rows=rows[near.rows])


class Ground(Terrain):
    uses = ("cell", "width", "slope", "tolerance", "up")

    def _compute(self) -> np.ndarray:
        options = {name: getattr(self.parameters, name) for name in self.uses[:-1]}
        self.mask = ground(self.cloud, **options, device=self.device)
        self.candidates = has_role(self.cloud, Role.CANDIDATE)
        self.tolerance = self.parameters.tolerance or TOLERANCE / metres_per_unit(self.cloud)[1]
        return self.mask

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
        options = {"k": given.ground_k, "power": given.power, "radius": self.radius}
        return height_above_ground(self.cloud, self.mask, **options, device=self.device)  # type: ignore[arg-type]


_FLAT: dict[str, type[Analysis]] = {"outliers": Outliers, "clusters": Clusters}
_SHAPES = ["normals", *(name for name in FEATURES if name not in ("normals", "eigenvalues"))]
_KINDS = dict.fromkeys(_SHAPES, Shape) | _FLAT | {"ground": Ground, "height above ground": Height}
_SAVED_AS = {
    "outliers": "outlier",
    "clusters": "cluster",
    "height above ground": "HeightAboveGround",
}


class Analyses:
    """The latest of each for one scan. Every device gives the same, so they outlast a change of it.

    `names` has them by what a page calls them. A scan's own attribute keeps its name. `computed`
    names all that a download holds.
    """

    def __init__(self, scan: Scan, device: str) -> None:
        self.scan, self.device, self.up = scan, device, scan.up
        kinds = _KINDS if scan.cloud.points.shape[1] == 3 else _FLAT
        self.names = {name + " (computed)" * (name in scan.fields): name for name in kinds}
        self.computed: list[str] = []
        self._done: dict[str, Analysis] = {}

    def include(self, names: Iterable[str]) -> None:
        """Count these as computed. The work waits until they are shown or downloaded."""
        possible = (name for name in names if name in self.names.values())
        self.computed = list(dict.fromkeys([*self.computed, *possible]))

    @cached_property
    def index(self) -> NeighborIndex:
        return NeighborIndex(self.scan.points, device=self.device)

    def get(self, name: str, parameters: Parameters) -> Analysis:
        done = self._done.get(name)
        if not done or any(
            getattr(done.parameters, n) != getattr(parameters, n) for n in done.uses
        ):
            self._done[name] = _KINDS[name](self, name, parameters)
            self.include([name])
        return self._done[name]

    def saved_as(self, name: str) -> str:
        """An attribute's name that the scan does not have, even if it is an earlier download."""
        saved = _SAVED_AS.get(name, name)
        while saved in self.scan.cloud:
            saved = f"computed_{saved}"
        return saved

    def annotated(self, parameters: Parameters) -> PointCloud:
        """The scan with all that has been computed for it, at these parameters."""
        cloud = self.scan.cloud[:]
        for name in self.computed:
            cloud[self.saved_as(name)] = self.get(name, parameters).values
        return cloud
