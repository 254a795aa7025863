"""What the dashboard can compute for every point, and the evidence for one point's result."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from voxlens.analysis import FEATURES, cluster, features, mean_neighbor_distances, outliers
from voxlens.cloud import NOISE, PointCloud, in_classes, is_usable
from voxlens.inspection._analysis import Analysis, Near, Parameters
from voxlens.inspection._scan import Scan
from voxlens.inspection._sight import upright
from voxlens.inspection._terrain import Ground, Height
from voxlens.inspection._voxel_size import next_round_size
from voxlens.neighbors import NeighborIndex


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
