"""The 3-D view."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets as w
import numpy as np

from voxlens.cloud import is_finite
from voxlens.inspection import UP_AXES, PointBudget, Sight, sample_rows, top_rows
from voxlens.plot import BLUE, INK, VERMILION, Coloring, Frame
from voxlens.widgets._html import Html, encodable, legend, row, styled
from voxlens.widgets._notices import Notices
from voxlens.widgets._viewer import Viewer

MOST_DRAWN = 400_000

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
# An edge joins two corners that differ in one coordinate, which is one bit of their numbers.
_EDGES = [[a, b] for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]

_FRAMED = 20_000  # the points from which the camera's first position is chosen

# Takes the rows of some points, and returns a legend's title and their colours.
Paint = Callable[[np.ndarray], tuple[str, Coloring]]


class Marks(NamedTuple):
    """What is drawn over the cloud for the chosen point, in the cloud's coordinates.

    Attributes:
        name: the point's label.
        neighbors: places that are marked in blue.
        others: places that are marked in black.
        lines: each is an array of places to join.
        face: the corners of a polygon to fill.
        spokes: whether to draw a line from the point to each marked place.
    """

    name: str
    point: np.ndarray
    neighbors: np.ndarray
    others: np.ndarray
    lines: Sequence[np.ndarray] = ()
    face: np.ndarray | None = None
    spokes: bool = True


def box_edges(box: np.ndarray) -> list[np.ndarray]:
    """Return the edges of the box between two opposite corners."""
    corners = np.take_along_axis(box, _CORNERS[:, : box.shape[1]], axis=0)
    return [corners[edge] for edge in _EDGES]


class Scene(w.VBox):
    """A cloud to click on, with marks over it. `rows` are the points that are drawn just now."""

    def __init__(
        self, notices: Notices, on_pick: Callable[[int], None], up: w.Dropdown | None = None
    ) -> None:
        self.viewer = styled(Viewer(), "canvas")
        self._budget: PointBudget | None = None
        self.viewer.observe(self._follow_camera, ["camera", "aspect"])
        pick = notices.reporting()(on_pick)
        self.viewer.on_msg(lambda _, click, __: pick(self._row_at(click["position"])))
        self.up = up or w.Dropdown(description="Up", options=list(UP_AXES))
        self.up.observe(lambda _: self.zoom_out(), "value")
        self._frame = Frame(np.empty((0, 3)))
        shading = w.Checkbox(True, description="Shading", indent=False)
        shading.observe(lambda change: setattr(self.viewer, "shading", change.new), "value")
        views = row(
            notices.button("Zoom to point", self.zoom_to_point),
            notices.button("Whole cloud", self.zoom_out),
            notices.button("Top", lambda: self.look_from("top")),
            notices.button("Side", lambda: self.look_from("side"), "Again for the next side"),
            self.up,
            shading,
            kind="views",
        )
        self._legend, self._note = styled(Html(), "legend"), styled(Html(), "note")
        super().__init__([row(views, self.viewer, kind="view"), self._legend, self._note])
        styled(self, "scene")

    def show(self, points: np.ndarray, paint: Paint, always: Sequence[int] = ()) -> None:
        """Draw the finite points. However many they are, the rows in `always` are among them."""
        self._budget, self._marked = None, np.empty((0, 3))
        self._finite = np.flatnonzero(is_finite(points))
        self._always = np.intersect1d(always[:MOST_DRAWN], self._finite) if len(always) else None
        self._frame = Frame(points[self._finite[sample_rows(len(self._finite), _FRAMED)]])
        self._placed, self.rows = self._frame.place(points), self._finite[:0]
        with self.viewer.hold_sync():
            self.up.disabled = points.shape[1] == 2
            self.viewer.spacing = self._frame.spacing(len(self._finite))
            self.paint(paint)
            self.zoom_out()
            count = len(self._finite)
            self.viewer.partial = count > MOST_DRAWN
            if self.viewer.partial:
                self._budget = PointBudget(self._placed, MOST_DRAWN)
                self._follow_camera()
            else:
                self._draw(Sight(self._finite, count, count, math.inf))

    def paint(self, paint: Paint) -> None:
        """Colour all points, drawn or not, so that a colour means the same in every view."""
        title, coloring = paint(self._finite)
        self._colors = np.zeros(len(self._placed), np.uint32)
        self._colors[self._finite] = np.pad(coloring.rgb, ((0, 0), (0, 1))).view(np.uint32)[:, 0]
        self.viewer.colors = self._colors[self.rows].tobytes()
        self._legend.value = legend(title, coloring)

    def _follow_camera(self, _: Any = None) -> None:
        if self._budget:
            sight = self._budget.spend(self.viewer.camera, self.viewer.aspect)
            if self._always is not None:
                sight = sight._replace(rows=np.union1d(sight.rows, self._always))
            self._draw(sight)

    def _draw(self, sight: Sight) -> None:
        self.rows = sight.rows
        with self.viewer.hold_sync():
            self.viewer.positions = self._placed.take(sight.rows, axis=0).tobytes()
            self.viewer.colors = self._colors[sight.rows].tobytes()
            self.viewer.reach = min(sight.reach, 1e30)  # JSON has no infinity
        said = ""
        if sight.drawn < sight.in_view:
            said = (
                f"{sight.drawn:,} of the {sight.in_view:,} points in view are drawn: zoom in for "
                "the rest. Every number uses them all. "
            )
        elif self._budget:
            said = f"All {sight.in_view:,} points in view are drawn. "
        self._note.value = f"{said}Click a point; drag to turn, Shift-drag to move, scroll to zoom."

    def _row_at(self, position: list[float]) -> int:
        """Find a clicked point by its position, because the drawn points may have changed."""
        same_x = np.flatnonzero(self._placed[:, 0] == np.float32(position[0]))
        there = same_x[(self._placed[same_x] == np.array(position, np.float32)).all(axis=1)]
        if not len(there):
            raise ValueError("that point is of the cloud that was shown before; click again")
        return int(there[0])

    def mark(self, marks: Marks) -> None:
        if not np.isfinite(marks.point).all():
            self._marked, self.viewer.marks = self._marked[:0], {}
            return
        dots = self._frame.place(np.vstack([marks.point, marks.neighbors, marks.others]))
        colors = [VERMILION] + [BLUE] * len(marks.neighbors) + [INK] * len(marks.others)
        lines = [self._frame.place(line) for line in marks.lines]
        face = dots[:0] if marks.face is None else self._frame.place(marks.face)
        self._marked = np.vstack([dots, face, *lines])
        if marks.spokes:
            lines += [dots[[0, end]] for end in range(1, len(dots))]
        self.viewer.marks = {
            "label": encodable(marks.name),
            "dots": list(zip(dots.tolist(), colors, strict=True)),
            "lines": [line.tolist() for line in lines],
            "face": face.tolist(),
        }

    def central_rows(self) -> np.ndarray:
        """Return points that nothing hides: the nearest of those in the middle of the view."""
        eye, target, _ = np.reshape(self.viewer.camera, (3, 3))
        rays = self._placed[self.rows] - eye
        distances = np.linalg.norm(rays, axis=1)
        middle = top_rows(rays @ (target - eye) / distances, 1 + len(rays) // 30)
        return self.rows[middle[top_rows(-distances[middle], 1 + len(middle) // 10)]]

    def zoom_to_point(self) -> None:
        if len(self._marked):
            self.viewer.camera = self._frame.camera_on(self._marked, self.viewer.camera)

    def zoom_out(self) -> None:
        self._whole = self._frame.camera_on_all(self.up.value)
        self.viewer.camera = self._whole

    def look_from(self, where: str) -> None:
        """Look from the top or a side. A camera that has been moved keeps its target."""
        camera = self.viewer.camera
        backward = self._frame.direction(where, self.up.value, camera)
        if np.allclose(camera, self._whole):
            self.viewer.camera = self._whole = self._frame.camera_on_all(self.up.value, backward)
        else:
            self.viewer.camera = self._frame.turned(camera, backward)
