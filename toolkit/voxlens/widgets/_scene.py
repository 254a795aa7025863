"""The 3-D view."""

import itertools
from collections.abc import Callable
from typing import Any

import ipywidgets as w
import k3d
import numpy as np

from voxlens.inspection import sample_rows, top_rows
from voxlens.plot import BLUE, FIELD_OF_VIEW, INK, VERMILION, Coloring, Frame
from voxlens.widgets import _html
from voxlens.widgets._html import row, styled
from voxlens.widgets._notices import Notices

MOST_DRAWN = 150_000

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
_QUERY, _NEIGHBOR, _WRONG = (int(color[1:], 16) for color in (VERMILION, BLUE, INK))


class Scene(w.VBox):
    """A cloud to click on, and one point joined to its neighbours. `rows` are the points drawn."""

    def __init__(self, notices: Notices, on_pick: Callable[[int], None]) -> None:
        pick = notices.reporting()(on_pick)
        self._plot = k3d.plot(
            antialias=0,
            background_color=0xF1F4F7,
            grid_visible=False,
            grid_auto_fit=False,
            menu_visibility=False,
            camera_auto_fit=False,
            camera_fov=FIELD_OF_VIEW,
            camera_mode="orbit",
            logarithmic_depth_buffer=False,
            mode="callback",
        )
        nowhere = np.zeros((1, 3), np.float32)
        self._cloud = k3d.points(nowhere, shader="dot", color=0xFFFFFF)
        self._cloud.click_callback = lambda click: pick(int(self.rows[click["index"]]))
        self._balls = k3d.points(nowhere, shader="flat", color=0xFFFFFF)
        self._lines = k3d.lines(nowhere, [(0, 0)], "segment", shader="simple", color=_WRONG)
        self._label = k3d.label("", (0, 0, 0), mode="local", is_html=True, size=0.8, color=_WRONG)
        # The cloud goes last, since the browser draws all that it has after loading each part.
        for part in (self._balls, self._lines, self._label, self._cloud):
            self._plot += part
        self._legend, self._note = styled(w.HTML(), "legend"), styled(w.HTML(), "note")
        close = notices.button("Zoom to point", self.zoom_to_point)
        whole = notices.button("Whole cloud", self.zoom_out)
        self._marked = nowhere[:0]
        view = row(self._plot, row(close, whole, kind="views"), kind="view")
        super().__init__([view, self._legend, self._note])
        styled(self, "scene")

    def show(
        self,
        points: np.ndarray,
        paint: Callable[[np.ndarray], tuple[str, Coloring]],
        always: list[int] | None = None,
        from_camera: bool = False,
    ) -> None:
        """Draw the finite points, thinned if they are many, but with the rows in `always`."""
        finite = np.isfinite(points).all(axis=1)
        rows = np.flatnonzero(finite)
        count, rows = len(rows), rows[sample_rows(len(rows), MOST_DRAWN)]
        if always:
            rows = np.union1d(rows, always[:MOST_DRAWN])
            rows = rows[finite[rows]]
        self.rows, self._frame = rows, Frame(points[rows], from_camera)
        with self._cloud.hold_sync():
            self._cloud.positions = self._frame.place(points[rows])
            self._cloud.point_size = float(np.clip(600 / (len(rows) + 1) ** 0.5, 1.5, 5))
            self.paint(*paint(rows))
        self.zoom_out()
        thinned = (
            f"Thinned for display only: {len(rows):,} of {count:,} points are drawn, "
            "and every number uses them all. "
        )
        self._note.value = (
            f"{thinned * (len(rows) < count)}Click a point; drag to turn, scroll to zoom."
        )

    def paint(self, title: str, coloring: Coloring) -> None:
        self._cloud.colors = coloring.rgb @ np.array([1 << 16, 1 << 8, 1], np.uint32)
        self._legend.value = _html.legend(title, coloring)

    def mark(
        self,
        name: str,
        query: np.ndarray,
        neighbors: np.ndarray,
        wrong: np.ndarray,
        box: np.ndarray | None = None,
    ) -> None:
        """Join a query to its neighbours, inside the box between two corners."""
        visible = bool(np.isfinite(query).all())
        for part in (self._balls, self._lines, self._label):
            part.visible = visible
        if not visible:
            self._marked = self._marked[:0]
            return
        balls = vertices = self._frame.place(np.vstack([query, neighbors, wrong]))
        segments = [(0, end) for end in range(1, len(balls))] or [(0, 0)]
        if box is not None:
            corners = np.take_along_axis(self._frame.place(box), _CORNERS, axis=0)
            vertices = np.vstack([balls, corners])
            segments += [(len(balls) + a, len(balls) + b) for a, b in _EDGES]
        self._marked = vertices
        colors = [_QUERY] + [_NEIGHBOR] * len(neighbors) + [_WRONG] * len(wrong)
        reach = float(np.linalg.norm(vertices - vertices[0], axis=1).max()) or 0.01
        _assign(
            self._balls,
            positions=balls,
            colors=np.array(colors, np.uint32),
            point_size=float(np.clip(reach / (3 + len(balls) ** 0.5), 1e-6, 0.03)),
        )
        _assign(self._lines, vertices=vertices, indices=np.array(segments, np.uint32))
        _assign(self._label, text=_html.text(name), position=balls[0].tolist())

    def central_rows(self) -> np.ndarray:
        """Points in plain sight: the nearest of those in the middle of the view."""
        eye, target, _ = np.reshape(self._frame.camera_on_all(), (3, 3))
        rays = self._cloud.positions - eye
        distances = np.linalg.norm(rays, axis=1)
        middle = top_rows(rays @ (target - eye) / distances, 1 + len(rays) // 30)
        return self.rows[middle[top_rows(-distances[middle], 1 + len(middle) // 10)]]

    def zoom_to_point(self) -> None:
        if len(self._marked):
            self._look(self._frame.camera_on(self._marked))

    def zoom_out(self) -> None:
        self._look(self._frame.camera_on_all())

    def _look(self, camera: list[float]) -> None:
        # Twice, since k3d judges what is in sight by the camera before: it would hide the label.
        self._plot.camera = [camera[0] + 1e-7, *camera[1:]]
        self._plot.camera = camera


def _assign(part: w.Widget, **traits: Any) -> None:
    """In one message, since the browser draws the whole cloud again for each."""
    with part.hold_sync():
        for name, value in traits.items():
            setattr(part, name, value)
