"""What the kernel and the browser share of a 3-D view.

Coordinates here are true ones: the stored ones times the length of each axis's unit.
"""

import threading
from typing import Any

import anywidget
import ipywidgets as w
import traitlets as t

from voxlens.inspection import SLOPE
from voxlens.widgets._html import web_source


class DrawnLayer(w.Widget):
    """The part of a layer that is drawn. It is a widget of its own, so it is sent only if changed.

    float32 cannot hold map coordinates, so a vertex lies at `origin + size * position`. The browser
    subtracts the camera from `origin` in float64.

    A point is drawn about `spacing` wide, and no smaller than it would be at the depth `reach`.
    """

    name = t.Unicode().tag(sync=True)
    legend = t.Unicode().tag(sync=True)  # as HTML
    visible = t.Bool(True).tag(sync=True)
    choices: t.List[str] = t.List().tag(sync=True)  # what it can be coloured by
    choice = t.Int().tag(sync=True)
    serial = t.Int().tag(sync=True)  # counts the things that have had this name

    origin: t.List[float] = t.List([0.0, 0, 0]).tag(sync=True)
    size = t.Float(1).tag(sync=True)
    positions = t.Bytes().tag(sync=True)  # three float32 a vertex
    rows = t.Bytes().tag(sync=True)  # a uint32 a vertex
    colors = t.Bytes().tag(sync=True)  # three bytes a vertex, or none if all have `color`
    color = t.Unicode().tag(sync=True)
    selected = t.Bytes().tag(sync=True)  # a byte a vertex, or none
    dots = t.Int().tag(sync=True)  # how many of the first vertices are drawn as points
    faces = t.Bytes().tag(sync=True)  # three uint32 a triangle
    poses = t.Bytes().tag(sync=True)  # twelve float64 each: its x, y and z axes, and its place
    spacing = t.Float().tag(sync=True)
    reach = t.Float(1e300).tag(sync=True)
    largest = t.Float(7).tag(sync=True)  # a point's size, in pixels


class Canvas(anywidget.AnyWidget):
    """The picture, its tools and its legend.

    The browser sets `camera` and `aspect` once they stop changing, and `slab` as it changes. It
    sends a message for each click, ruler and lasso. The kernel answers by changing the layers, and
    then `answer`, on which the browser draws.
    """

    _esm = web_source(
        *("dom.js", "camera.js", "shaders.js", "painter.js", "overlay.js", "navigation.js"),
        *("section.js", "ruler.js", "lasso.js", "legend.js", "picture.js", "canvas.js"),
    )

    layers: t.List[str] = t.List().tag(sync=True)  # the ids of their models
    # Its `number`; the `viewpoint` that the points were chosen for, or None if all are there; and
    # whether it is a `draft`.
    answer: t.Dict = t.Dict().tag(sync=True)
    camera: t.List[float] = t.List([0.0, -1, 0, 0, 0, 0, 0, 0, 1]).tag(sync=True)  # eye, target, up
    aspect = t.Float(1.4).tag(sync=True)
    slope = t.Float(SLOPE).tag(sync=True)
    slab: t.List[float] = t.List().tag(sync=True)  # point, normal and thickness, or nothing
    box: t.List[float] = t.List([0.0, 0, 0, 1, 1, 1]).tag(sync=True)  # around all but strays
    marks: t.Dict = t.Dict().tag(sync=True)
    ruler: t.Dict = t.Dict().tag(sync=True)  # its ends and label
    shading = t.Bool(True).tag(sync=True)

    def __init__(self) -> None:
        self.lock = threading.RLock()  # the stage's
        super().__init__()

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """traitlets would mix another thread's changes with those of the browser."""
        with self.lock:
            super().set_state(sync_data)
