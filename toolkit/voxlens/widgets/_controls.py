"""Corrections to how ipywidgets' controls behave in a browser."""

from collections.abc import Iterator

import anywidget
import ipywidgets as w
import traitlets as t

from voxlens.widgets._canvas import Canvas
from voxlens.widgets._html import web_source

_SET_BY_THE_USER = (w.Text, w.Dropdown, w.IntSlider, w.FloatSlider, w.Checkbox, w.Tab, Canvas)


class ControlKeeper(anywidget.AnyWidget):
    """An invisible widget that runs `web/controls.js` on a page's controls.

    That sends every action to the kernel in order, and labels the sliders for screen readers.
    """

    _esm = web_source("names.js", "controls.js")

    controls: t.List[str] = t.List().tag(sync=True)  # the ids of their models

    def __init__(self, *parts: w.Widget) -> None:
        found = (part for part in with_descendants(*parts) if isinstance(part, _SET_BY_THE_USER))
        super().__init__(controls=[control.model_id for control in found])


def with_descendants(*widgets: w.Widget) -> Iterator[w.Widget]:
    """Yield the widgets and all that is in them, innermost first."""
    for widget in widgets:
        yield from with_descendants(*getattr(widget, "children", ()))
        yield widget
