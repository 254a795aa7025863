"""One named layer of a view: its colours, its selection, and the part of it that is drawn."""

import colorsys
import math
from collections.abc import Iterable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from voxlens.cloud import Extent
from voxlens.display import sample_rows
from voxlens.neighbors import knn
from voxlens.widgets._canvas import DrawnLayer
from voxlens.widgets._html import encodable, legend, spaced
from voxlens.widgets._layers import FARTHEST, ChangeValues, Layer, Paint, Values, box_corners, in_3d

# Okabe and Ito's, which colour-blind readers can tell apart. Purple is left for what is selected.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#4d4d4d")
_MOST_POSES = 5000


def layer_color(number: int) -> str:
    """Return the colour of the n-th layer that has none of its own. No two are alike."""
    if number < len(_COLORS):
        return _COLORS[number]
    rgb = colorsys.hsv_to_rgb(0.381966 * number % 1, 0.75, 0.85 - 0.15 * (number % 3))
    return "#" + bytes(round(255 * part) for part in rgb).hex()


class Colors(NamedTuple):
    """`rgb` has a row for each point, drawn or not, or is None for one colour."""

    rgb: np.ndarray | None = None
    legend: str = ""
    limits: tuple[float, float] | None = None  # of its scale, if it has one


def share_scales(layers: Iterable["Staged"]) -> None:
    """Give one scale to the layers that show the same quantity, so that a colour is one value."""
    by_name: dict[str, list[Staged]] = {}
    for each in layers:
        paint = each.layer.paints[each.choice]
        if isinstance(paint, Values | ChangeValues) and paint.name and each.own_limits:
            by_name.setdefault(paint.name, []).append(each)
    for group in by_name.values():
        lows, highs = zip(*(each.own_limits for each in group if each.own_limits), strict=True)
        for each in group:
            each.rescale((min(lows), max(highs)))


class Staged:
    """A layer in a view. `rows` are its vertices that are drawn just now."""

    def __init__(
        self, layer: Layer, lengths: np.ndarray, choice: str, drawn: DrawnLayer, serial: int
    ) -> None:
        self.layer, self.lengths, self.drawn, self.serial = layer, lengths, drawn, serial
        self.paint(choice)
        self.selected = np.zeros(len(layer.points), bool)
        self.rows = np.empty(0, np.intp)

    def paint(self, choice: str) -> None:
        self.colors = self._colors(self.layer.paints[choice], choice)
        self.choice, self.own_limits = choice, self.colors.limits

    def rescale(self, limits: tuple[float, float]) -> None:
        values = self.layer.paints[self.choice]
        if limits != self.colors.limits and isinstance(values, Values | ChangeValues):
            self.colors = self._colors(partial(values.on_scale, limits=limits), self.choice)

    def _colors(self, paint: Paint | None, choice: str) -> Colors:
        """Colour all points, drawn or not, so that a colour means the same in every view."""
        layer = self.layer
        if paint is None or not layer.count:
            return Colors()
        rows = np.flatnonzero(layer.finite)
        title, coloring = paint(rows)
        if len(layer.paints) > 1:  # the choice stands beside the legend
            title = title.removeprefix(choice)
        rgb = coloring.rgb
        if len(rows) < len(layer.points):
            rgb = np.zeros((len(layer.points), 3), np.uint8)
            rgb[rows] = coloring.rgb
        return Colors(rgb, legend(title, coloring), coloring.limits)

    @cached_property
    def corners(self) -> np.ndarray:
        """The eight corners of the box around all its points, in true coordinates."""
        low, high, _ = Extent.of(self.layer.points)
        return box_corners(np.clip([low, high], -FARTHEST, FARTHEST)) * self.lengths

    @cached_property
    def sample(self) -> np.ndarray:
        """Some thousands of its points, in true coordinates."""
        return self.layer.sample * self.lengths

    @cached_property
    def box(self) -> np.ndarray:
        """The lowest and highest corners of its points, without a few that lie far out."""
        if not len(self.sample):
            return np.array([np.zeros(3), np.ones(3)])
        if self.layer.poses is not None:
            return np.array([self.sample.min(axis=0), self.sample.max(axis=0)])
        low, high = np.percentile(self.sample, (0.5, 99.5), axis=0, method="nearest")
        margin = (high - low).max() / 4
        near = self.sample[((low - margin <= self.sample) & (self.sample <= high + margin)).all(1)]
        return np.array([near.min(axis=0), near.max(axis=0)])

    @cached_property
    def size(self) -> float:
        return float(np.ptp(self.box, axis=0).max()) or 1.0

    @cached_property
    def _spacing(self) -> float:
        """Estimate the distance between neighbours, if the points lie on surfaces."""
        if self.layer.width or self.layer.poses is not None or not self.layer.count:
            return self.layer.width * self.lengths[0] / 1.5
        sample, size = self._placed(self.layer.sample), self.size
        k = min(8, len(sample))
        radius = np.median(knn(sample, sample[::8], k, device="host")[0][:, -1])
        return size * (float(radius) * math.sqrt(math.pi / k * len(sample) / self.layer.count) or 1)

    @np.errstate(over="ignore")
    def _placed(self, points: np.ndarray) -> np.ndarray:
        origin, size = self.box.mean(axis=0), self.size
        placed = np.zeros((len(points), 3), np.float32)
        for axis, column in enumerate(points.T):  # by column, which is several times as fast
            offsets = np.subtract(column, origin[axis] / self.lengths[axis], dtype=np.float64)
            offsets *= self.lengths[axis] / size
            placed[:, axis] = offsets.clip(-1e6, 1e6, out=offsets)
        return placed

    def draw_points(self, rows: np.ndarray | None = None, reach: float = math.inf) -> int:
        """Send some rows, or else all of them. Return the number of bytes, as the others do."""
        layer = self.layer
        if rows is None:
            rows = np.flatnonzero(layer.finite)
        else:
            rows = np.union1d(rows, layer.always[: len(rows)]) if len(layer.always) else rows
            rows = rows if layer.count == len(layer.points) else rows[layer.finite[rows]]
        self.drawn.reach = min(reach, FARTHEST)  # JSON has no infinity
        return self._send(rows, len(rows))

    def draw_hidden(self) -> int:
        """A layer that is switched off keeps its points, to show at once when it is on again."""
        return self._send(self.rows, len(self.rows))

    def draw_faces(self, faces: np.ndarray) -> int:
        assert self.layer.faces
        loose, used = self.layer.faces.loose, np.zeros(len(self.layer.points), bool)
        used[faces] = True
        numbers = used.cumsum(dtype=np.int32) + np.int32(len(loose) - 1)
        return self._send(np.r_[loose, np.flatnonzero(used)], len(loose), numbers[faces])

    def draw_poses(self) -> int:
        assert self.layer.poses is not None
        rows = np.flatnonzero(self.layer.finite)
        if len(rows) > _MOST_POSES:
            rows = np.union1d(rows[sample_rows(len(rows), _MOST_POSES)], rows[[0, -1]])
        columns = self.layer.poses[rows, :3].transpose(0, 2, 1) * self.lengths
        return self._send(rows, len(rows), poses=columns)

    def _send(
        self,
        rows: np.ndarray,
        dots: int,
        faces: np.ndarray | None = None,
        poses: np.ndarray | None = None,
    ) -> int:
        """traitlets sends only the values that have changed."""
        layer, drawn, rgb = self.layer, self.drawn, self.colors.rgb
        before = drawn.positions, drawn.colors, drawn.faces
        with drawn.hold_sync():
            if drawn.serial != self.serial or not np.array_equal(rows, self.rows):
                drawn.positions = self._placed(layer.points.take(rows, axis=0)).tobytes()
                drawn.rows = rows.astype(np.uint32).tobytes()
            drawn.serial, drawn.dots, self.rows = self.serial, dots, rows
            drawn.origin, drawn.size = self.box.mean(axis=0).tolist(), self.size
            drawn.spacing, drawn.largest = self._spacing, 48 if layer.width else 7
            drawn.colors = b"" if rgb is None else rgb.take(rows, axis=0).tobytes()
            drawn.selected = self.selected[rows].tobytes() if self.selected.any() else b""
            drawn.faces = b"" if faces is None else faces.astype(np.uint32).tobytes()
            drawn.poses = b"" if poses is None else poses.tobytes()
            drawn.choices = [encodable(name) for name in layer.paints]
            drawn.choice = list(layer.paints).index(self.choice)
            note = layer.note if layer.count else "nothing to draw"
            drawn.legend = encodable(spaced([self.colors.legend, _as_note(note)]))
        after = drawn.positions, drawn.colors, drawn.faces
        return sum(len(new) for old, new in zip(before, after, strict=True) if new != old)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Return some points in true coordinates."""
        return in_3d(self.layer.points.take(rows, axis=0)) * self.lengths

    def point(self, row: int) -> np.ndarray:
        """Return a point as it is stored, with three coordinates."""
        return in_3d(self.layer.points[row : row + 1])[0]


def _as_note(text: str) -> str:
    return Markup("<small>{}</small>").format(text) if text else ""
