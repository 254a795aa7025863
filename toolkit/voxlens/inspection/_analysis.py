"""What all the dashboard's analyses share."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from voxlens.inspection._scan import Scan
from voxlens.neighbors import NeighborIndex


class Parameters(NamedTuple):
    """None stands for the function's own default."""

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
    ground_k: int | None = None
    power: float | None = None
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


class Owner(Protocol):
    """What the analyses of one scan have in common, and their way to each other."""

    scan: Scan
    device: str
    up: str

    @property
    def index(self) -> NeighborIndex: ...

    def get(self, name: str, parameters: Parameters) -> "Analysis": ...


class Analysis:
    """`values` has a row for each point. `uses` names the parameters that it depends on.

    The results are the functions' own on the cloud. `points`, for the evidence, are in one unit.
    """

    uses: tuple[str, ...]
    values: np.ndarray

    def __init__(self, owner: Owner, name: str, parameters: Parameters) -> None:
        self.owner, self.name, self.parameters = owner, name, parameters
        self.scan, self.points, self.device = owner.scan, owner.scan.points, owner.device
        self.values = self._compute()

    def _compute(self) -> np.ndarray:
        raise NotImplementedError

    def _near(self, point: int, k: int, radius: float = math.inf) -> Near:
        return Near.of(self.owner.index, self.points[point], k, radius)
