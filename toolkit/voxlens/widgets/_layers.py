"""A layer: what the 3-D view needs to know of a thing, whatever it was."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxlens.cloud import (
    UNKNOWN_UNIT,
    Frame,
    axis_lengths,
    check_same_place,
    in_degrees,
    is_finite,
    length_unit,
)
from voxlens.display import ScaleRequest, sample_rows
from voxlens.inspection import Faces
from voxlens.plot import ChangeMap, Coloring, color_on_scale, color_points

_SAMPLED = 20_000
FARTHEST = 1e100  # that the camera heeds, since squares must be finite

# Takes the rows of some points, and returns a legend's title and their colours.
Paint = Callable[[np.ndarray], tuple[str, Coloring]]
ONE_COLOR = "one colour"


@dataclass(frozen=True, eq=False)
class Values:
    """A `Paint` by a value for each point. Layers whose values have one `name` share a scale."""

    name: str
    values: np.ndarray
    no_data: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> tuple[str, Coloring]:
        chosen = slice(None) if len(rows) == len(self.values) else rows
        return self.name, color_points(self.name, self.values, rows=chosen, no_data=self.no_data)

    def on_scale(
        self, rows: np.ndarray, limits: tuple[float, float] | None = None
    ) -> tuple[str, Coloring]:
        request = ScaleRequest(limits)
        return self.name, color_on_scale(self.values[rows], request=request, no_data=self.no_data)


@dataclass(frozen=True, eq=False)
class ChangeValues:
    """Like `Values`, for a change."""

    change: ChangeMap

    @property
    def name(self) -> str:
        return self.change.title

    def on_scale(
        self, rows: np.ndarray, limits: tuple[float, float] | None = None
    ) -> tuple[str, Coloring]:
        return self.name, self.change.colors(rows, ScaleRequest(limits))

    __call__ = on_scale


@dataclass(frozen=True, eq=False)
class Layer:
    """Points, a mesh or a path.

    Attributes:
        points: (n, 3) or (n, 2), as stored: the points, the vertices, or the places of the poses.
            Those that are not finite are not drawn.
        frame: their CRS, and the scale of their z.
        paints: the ways to colour it, by name, with None for one colour. It starts with the first.
        color: its one colour, if the user chose that.
        faces: makes it a mesh.
        poses: (n, 4, 4); makes it a path.
        width: of a point, if it stands for a voxel.
        always: rows that are drawn however many others there are.
        up: the axis to draw upward.
        unit: of a layer that has no CRS to give one.
        note: is added to its legend.
        starts_on: whether it is switched on when it is first added.
    """

    points: np.ndarray
    frame: Frame = field(default_factory=Frame)
    paints: dict[str, Paint | None] = field(default_factory=lambda: {ONE_COLOR: None})
    color: str = ""
    faces: Faces | None = None
    poses: np.ndarray | None = None
    width: float = 0
    always: Sequence[int] = ()
    up: str = "z"
    unit: str = UNKNOWN_UNIT
    note: str = ""
    starts_on: bool = True

    @property
    def is_points(self) -> bool:
        return self.faces is None and self.poses is None

    @cached_property
    def finite(self) -> np.ndarray:
        """A mask of the points that can be drawn."""
        return is_finite(self.points)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.finite))

    @cached_property
    def sample(self) -> np.ndarray:
        """Some thousands of the finite points, as (m, 3) float64."""
        rows = sample_rows(self.count, _SAMPLED)
        if self.count < len(self.points):
            rows = np.flatnonzero(self.finite)[rows]
        return in_3d(self.points.take(rows, axis=0)).clip(-FARTHEST, FARTHEST)


def in_3d(points: np.ndarray) -> np.ndarray:
    """Return (n, 2) or (n, 3) points as (n, 3) float64."""
    points = points.astype(np.float64, copy=False)
    return points if points.shape[1] == 3 else np.pad(points, ((0, 0), (0, 1)))


def box_corners(box: np.ndarray) -> np.ndarray:
    """Return all eight corners from two opposite ones. Each bit of a row's number is an axis."""
    return np.array(list(itertools.product(*in_3d(box).T)))


class Space(NamedTuple):
    """The coordinates that a view's layers share: those of the first that has a CRS.

    Attributes:
        lengths: of a unit of each axis. Stored coordinates times these are true ones.
        unit: of true coordinates, and so of distances.
    """

    frame: Frame = Frame()
    lengths: np.ndarray = np.ones(3)
    unit: str = UNKNOWN_UNIT

    def for_layers(self, layers: dict[str, Layer]) -> "Space":
        """Return the space for some layers. It is this one if that still suits them."""
        placed = [name for name, layer in layers.items() if layer.frame.crs]
        if not placed:
            return Space(unit=_first_known(layer.unit for layer in layers.values()))
        first = layers[placed[0]]
        for name in placed[1:]:
            check_same_place(first.frame, layers[name].frame, (repr(placed[0]), repr(name)))
        if first.frame == self.frame:
            return self
        if not in_degrees(first.frame):
            return Space(first.frame, axis_lengths(first.frame, 0), length_unit(first.frame))
        latitudes = [layers[name].sample[:, 1] for name in placed if layers[name].count]
        if not latitudes:
            return Space()
        return Space(first.frame, axis_lengths(first.frame, float(np.median(latitudes[0]))), "m")

    def lengths_of(self, layer: Layer) -> np.ndarray:
        """A layer's z may have its own unit. One without a CRS is taken to be in this space."""
        if layer.frame == Frame():
            return self.lengths
        return np.r_[self.lengths[:2], axis_lengths(layer.frame, 0)[2]]


def _first_known(units: Iterable[str]) -> str:
    return next((unit for unit in units if unit != UNKNOWN_UNIT), UNKNOWN_UNIT)
