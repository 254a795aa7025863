"""`show`, and the 3-D view that it returns."""

from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens.cloud import same_horizontal_crs
from voxlens.inspection import UP_AXES
from voxlens.runtime import counted, one_of
from voxlens.widgets._cameras import best_direction, camera_on_all, direction_of, turned
from voxlens.widgets._html import Html, encodable, row, spaced, styled
from voxlens.widgets._layers import Layer
from voxlens.widgets._notices import Notices
from voxlens.widgets._panel import Panel
from voxlens.widgets._selection import Stroke
from voxlens.widgets._stage import Stage
from voxlens.widgets._staged import Staged
from voxlens.widgets._things import layer_of
from voxlens.widgets._tools import RulerTrait, Section, SectionTrait, ruler_in_words, ruler_label
from voxlens.widgets._traits import Choice


def show(*things: Any, **named: Any) -> "View":
    """Show things in one 3-D view, each as a layer, with a section, a ruler and a lasso.

    A thing is a `PointCloud`, an array of points, a `Mesh`, `Raster`, `VoxelGrid`, `VoxelMap` or
    `TSDFVolume`, a (4, 4) pose or an (n, 4, 4) path, or an Open3D cloud or mesh. A volume is drawn
    as its surface. `(thing, values)` colours it by a value for each point or vertex, by an
    attribute's name, or by a `Raster`. [The 3-D view](view.md) has the rest.

    Args:
        things: are named `"layer 1"` and so on.
        named: are named by their keywords.

    Raises:
        TypeError: a thing is none of those. An array of another shape is a `ValueError`, as are
            two things in different horizontal CRSs.

    >>> scan = vx.sample_scan()
    >>> view = vx.show(scan, thinned=vx.voxel_downsample(scan, 0.05).points)
    >>> view.update(camera=np.eye(4))
    >>> view.layers
    ['layer 1', 'thinned', 'camera']
    """
    numbered = {f"layer {number}": thing for number, thing in enumerate(things, 1)}
    if twice := numbered.keys() & named.keys():
        raise ValueError(f"two layers are named {min(twice)!r}, one of them by its position")
    layers = _layers_of(numbered | named)
    view = View()
    try:
        view._put(layers)
    except BaseException:
        view.close()
        raise
    return view


def _layers_of(things: dict[str, Any]) -> dict[str, Layer]:
    return {name: layer_of(thing, name) for name, thing in things.items()}


class _Masks(t.TraitType[dict[str, np.ndarray], Any]):
    """Follows the layers in silence, or an observer that calls `update` would call itself."""

    def get(self, obj: Any, cls: Any = None) -> dict[str, np.ndarray]:
        layers = obj._stage.layers.items()
        return {name: _read_only(each.selected) for name, each in layers if each.layer.is_points}


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class View(Panel):
    """The widget that `show` returns. The dashboard and `NeighborInspector` have one as `view`.

    Python can `observe` each of its attributes. Coordinates are as stored, and lengths are in the
    unit of x, or in metres where that is degrees.

    Attributes:
        section: None, or `(point, normal, thickness)`: only that slab is drawn.
        measured: None, or the ruler's two points, (2, 3).
        selected: for each layer of points, by name, a mask of those that the lasso holds, whether
            they are drawn or not. Read-only.
        up: `"z"`, `"y"`, `"x"`, or one of them with a minus sign.

    >>> view = vx.show(scan=[[0, 0, 0], [3, 4, 0], [0, 0, 9]])
    >>> view.section = (0, 0, 0), (0, 0, 1), 0.5
    >>> view.selected
    {'scan': array([False, False, False])}
    """

    section = SectionTrait(None, allow_none=True)
    measured = RulerTrait(None, allow_none=True)
    selected = _Masks(None, read_only=True, allow_none=True)
    up = Choice(tuple(UP_AXES), "z")

    def __init__(self, page: Notices | None = None) -> None:
        """`page` shows the errors, if the view is a part of one."""
        super().__init__(page)
        self._note, self._on_budget = styled(Html(), "note"), ""
        self._stage = Stage(self._say, self._message.reporting)
        self._canvas = self._stage.canvas
        self._whole: list[float] = self._canvas.camera  # the last camera that showed everything
        self._is_framed = False
        self._canvas.observe(self._on_slab_moved, "slab")
        self._canvas.on_msg(self._on_message)
        shading = w.Checkbox(True, description="Shading", indent=False)
        shading.observe(lambda change: setattr(self._canvas, "shading", change.new), "value")
        views = row(*self._camera_controls(), shading, kind="views")
        errors = [] if page else [self._message.lines]
        self._lay_out("scene", row(views, self._canvas, kind="view"), self._note, *errors)

    def _camera_controls(self) -> list[w.Widget]:
        button = self._message.button
        return [
            button("Show all", self._show_all, "Again for the points that lie far from the rest"),
            button("Top", lambda: self._look_from("top")),
            button("Side", lambda: self._look_from("side"), "Again for the next side"),
            self._bind("up", w.Dropdown(description="Up", options=list(UP_AXES))),
        ]

    @property
    def layers(self) -> list[str]:
        """The layers' names, in order of first addition."""
        return list(self._stage.layers)

    def update(self, /, **named: Any) -> None:
        """Replace or add the `named` layers. The camera and the tools stay as they are.

        If one of the things cannot be shown, nothing changes. In a loop, the page skips the states
        that it would have no time to draw, and always ends with the last.
        """
        self._put(_layers_of(named))

    def remove(self, name: str) -> None:
        """Remove the layer that has this `name`."""
        self._stage.remove(one_of(name, "name", tuple(self.layers)))

    def _release(self) -> None:
        self._stage.clear()

    def _put(self, layers: dict[str, Layer]) -> None:
        with self._stage.lock:
            before, was_empty = self._stage.space, not self._stage.shown
            self._stage.put(layers)
            old, new = before.frame.crs, self._stage.space.frame.crs
            if old and new and not same_horizontal_crs(old, new):
                self._is_framed = False
                self._clear_tools()
            if not np.array_equal(before.lengths, self._stage.space.lengths):
                self._is_framed = False
                self._show_section()
            self._show_ruler()
            if not self._is_framed and self._stage.shown:
                if was_empty and self.up == "z":
                    self.up = next(
                        (s.layer.up for s in self._stage.shown if s.layer.up != "z"), "z"
                    )
                self._zoom_out()
            self._stage.draw_soon()

    # The camera

    def _show_all(self) -> None:
        """Leave out strays, unless the camera does that already."""
        before = self._canvas.camera
        self._zoom_out()
        if self._canvas.camera == before:
            self._zoom_out(strays=True)

    def _zoom_out(self, backward: np.ndarray | None = None, *, strays: bool = False) -> None:
        samples = [each.sample for each in self._stage.shown] or [np.zeros((1, 3))]
        if backward is None:
            backward = best_direction(np.vstack(samples), self.up)
        if strays:
            samples += [corner[None] for each in self._stage.shown for corner in each.corners]
        self._whole = camera_on_all(samples, self.up, backward, self._canvas.aspect)
        self._canvas.camera = self._whole
        # One place has no size to fit. So a view that starts empty waits for more.
        self._is_framed = bool(np.ptp(np.vstack(samples), axis=0).any())

    def _look_from(self, where: str) -> None:
        """Look from the top or a side. A camera that has been moved keeps its target."""
        camera = self._canvas.camera
        backward = direction_of(where, self.up, camera)
        if camera == self._whole:
            self._zoom_out(backward)
        else:
            self._canvas.camera = turned(camera, backward)

    @t.observe("up")
    def _on_up_changed(self, _: Any) -> None:
        self._zoom_out()
        self._draw()

    # The tools

    @t.observe("section")
    def _show_section(self, _: Any = None) -> None:
        if self.section != self._section_in_canvas():
            self._canvas.slab = self.section.slab(self._stage.space) if self.section else []
        self._draw()

    def _section_in_canvas(self) -> Section | None:
        slab = self._canvas.slab
        return Section.of_slab(slab, self._stage.space) if slab else None

    def _on_slab_moved(self, change: Any) -> None:
        if change.new != (self.section.slab(self._stage.space) if self.section else []):
            with self._message.reporting():
                self.section = self._section_in_canvas()

    @t.observe("measured")
    def _show_ruler(self, _: Any = None) -> None:
        ends, space = self.measured, self._stage.space
        if ends is None:
            self._canvas.ruler = {}
        else:
            label = ruler_label(ends, space)
            self._canvas.ruler = {"ends": (ends * space.lengths).tolist(), "label": label}
        self._draw()

    def _clear_tools(self) -> None:
        self._stage.select(Stroke([], [], "new", []))
        self.section = self.measured = None

    def _on_message(self, _: Any, message: dict[str, Any], __: Any) -> None:
        try:
            with self._message.reporting():
                if message["kind"] == "click":
                    self._on_click(message)
                elif message["kind"] == "ruler":
                    self.measured = [self._place_of(end) for end in message["ends"]] or None
                elif message["kind"] == "lasso":
                    names = [n for n, each in self._stage.layers.items() if each.drawn.visible]
                    self._select(
                        Stroke(message["viewpoint"], message["corners"], message["mode"], names)
                    )
        finally:
            self._canvas.send({"kind": "done"})

    def _select(self, stroke: Stroke) -> None:
        self._stage.select(stroke)
        self._stage.draw()
        self.set_trait("selected", self.selected)

    def _on_click(self, spot: dict[str, Any]) -> None:
        """A view that stands alone has nothing to explain."""

    def _layer_of(self, spot: dict[str, Any]) -> Staged | None:
        """Return the layer that was clicked, unless it has been replaced since."""
        layers = self._stage.layers.values()
        return next((each for each in layers if each.serial == spot["serial"]), None)

    def _place_of(self, spot: dict[str, Any]) -> np.ndarray:
        """A point is looked up, since the browser has only float32. A face has no row."""
        staged, lengths = self._layer_of(spot), self._stage.space.lengths
        if staged and spot["row"] is not None:
            return staged.point(spot["row"]) * (staged.lengths / lengths)
        return spot["place"] / lengths

    # Words

    def _say(self, on_budget: str) -> None:
        self._on_budget = on_budget
        self._draw()

    def __repr__(self) -> str:
        return f"View({encodable(', '.join(self.layers))})"

    def _findings(self) -> list[str]:
        said, space = [], self._stage.space
        if self.section:
            said.append(self.section.in_words(space))
            if all(self.section.misses(each.corners, space) for each in self._stage.shown):
                said.append("It passes beside all that is shown.")
        if self.measured is not None:
            said.append(ruler_in_words(self.measured, space, self.up))
        if self._stage.strokes:
            counts = {name: int(np.count_nonzero(mask)) for name, mask in self.selected.items()}
            held = [f"{counted(n, 'point')} of {name}" for name, n in counts.items() if n]
            said.append(f"The lasso holds {', '.join(held) or 'no point'}.")
        return said

    def _draw(self) -> None:
        self._note.value = spaced([*self._findings(), self._on_budget])
