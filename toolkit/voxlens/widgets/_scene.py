"""The 3-D view as a part of an inspector, which marks a point in it and is told of each click."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens.inspection import top_rows
from voxlens.widgets._cameras import camera_on
from voxlens.widgets._layers import Layer
from voxlens.widgets._marks import Marks
from voxlens.widgets._notices import Notices
from voxlens.widgets._selection import Stroke
from voxlens.widgets._staged import Staged
from voxlens.widgets._view import View


class Scene(View):
    """Its first layer, `name`, is the inspector's own. The user may add others."""

    _stands_alone = False

    def __init__(
        self,
        page: Notices,
        name: str,
        on_pick: Callable[[int], None],
        check_up: Callable[[str], None] = lambda up: None,
    ) -> None:
        """`check_up` is called before `up` changes, and may refuse the new axis."""
        self._name, self._on_pick, self._check_up = name, on_pick, check_up
        self._marked = np.empty((0, 3))
        super().__init__(page)
        self._canvas.aspect = 1.15  # as in style.css, until the browser has measured it

    def _camera_controls(self) -> list[w.Widget]:
        zoom = self._message.button("Zoom to point", self.zoom_to_point)
        return [zoom, *super()._camera_controls()]

    @t.validate("up")
    def _validate_up(self, proposal: Any) -> str:
        self._check_up(proposal.value)
        return proposal.value

    @property
    def _own(self) -> Staged:
        return self._stage.layers[self._name]

    def update(self, /, **named: Any) -> None:
        if self._name in named:
            raise ValueError(f"{self._name!r} is the page's own layer; give yours another name")
        super().update(**named)

    def remove(self, name: str) -> None:
        if name == self._name:
            raise ValueError(f"{name!r} is the page's own layer; switch it off in the page instead")
        super().remove(name)

    def tools(self) -> dict[str, Any]:
        """Return what has been cut, measured and selected, as plain values for `restore_tools`."""
        ends = None if self.measured is None else self.measured.tolist()
        return {"section": self.section, "measured": ends, "strokes": self._stage.strokes}

    def restore_tools(self, tools: dict[str, Any]) -> None:
        self.section, self.measured = tools["section"], tools["measured"]
        for stroke in tools["strokes"]:
            self._select(Stroke(*stroke))

    def clear(self) -> None:
        """Forget the layers, and all that was cut, measured or selected in them."""
        self._stage.clear()
        self._clear_tools()

    def show_own(self, layer: Layer, others: dict[str, Layer] | None = None) -> None:
        """Show the inspector's points, all of them, and any `others` that come with them."""
        with self._stage.lock:
            self._is_framed = False
            self._put({self._name: layer} | (others or {}))
            self._stage.draw_what_waits()

    def repaint(self) -> None:
        self._stage.repaint(self._name)

    def _on_click(self, spot: dict[str, Any]) -> None:
        clicked = self._layer_of(spot)
        if clicked is None:
            raise ValueError("that point is of the cloud that was shown before; click again")
        if clicked is self._own:
            self._on_pick(spot["row"])

    def mark(self, marks: Marks) -> None:
        if np.isfinite(marks.point).all():
            self._marked, self._canvas.marks = marks.places(), marks.for_canvas()
        else:
            self._marked, self._canvas.marks = self._marked[:0], {}

    def central_rows(self) -> np.ndarray:
        """Return points that nothing hides: the nearest of those in the middle of the view."""
        own, (eye, target, _) = self._own, np.reshape(self._canvas.camera, (3, 3))
        rows = own.rows if len(own.rows) else np.flatnonzero(own.layer.finite)
        rays = own.places(rows) - eye
        distances = np.linalg.norm(rays, axis=1)
        middle = top_rows(rays @ (target - eye) / distances, 1 + len(rays) // 30)
        return rows[middle[top_rows(-distances[middle], 1 + len(middle) // 10)]]

    def zoom_to_point(self) -> None:
        if len(self._marked):
            self._canvas.camera = camera_on(self._marked, self._canvas.camera, self._own.size / 5)
