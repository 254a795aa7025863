"""The canvas of the 3-D view. Its coordinates are those of a `Frame`."""

import anywidget
import traitlets as t

from voxlens.inspection import SLOPE
from voxlens.widgets._html import web_source


class Viewer(anywidget.AnyWidget):
    """The browser sets `camera` and `aspect` once they stop changing, and sends each click.

    A point is drawn about `spacing` wide, and no smaller than it would be at the distance `reach`.
    """

    _esm = web_source("camera.js", "painter.js", "viewer.js")

    positions = t.Bytes().tag(sync=True)  # three float32 a point
    colors = t.Bytes().tag(sync=True)  # four bytes a point
    marks: t.Dict = t.Dict().tag(sync=True)
    camera: t.List[float] = t.List([0.0, -1, 0, 0, 0, 0, 0, 0, 1]).tag(sync=True)  # eye, target, up
    aspect = t.Float(1.15).tag(sync=True)
    slope = t.Float(SLOPE).tag(sync=True)
    spacing = t.Float().tag(sync=True)
    reach = t.Float().tag(sync=True)
    partial = t.Bool().tag(sync=True)  # whether a new camera will bring other points
    shading = t.Bool(True).tag(sync=True)
