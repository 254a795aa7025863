"""What ipywidgets' controls lack in a browser."""

from collections.abc import Iterator

import anywidget
import ipywidgets as w
import traitlets as t

from voxlens.widgets._html import web_source
from voxlens.widgets._viewer import Viewer

_SET_BY_THE_USER = (w.Text, w.Dropdown, w.IntSlider, w.FloatSlider, w.Checkbox, w.Tab, Viewer)


class ControlKeeper(anywidget.AnyWidget):
    """Unseen. It gets every action on a page to the kernel, in order, and names the sliders."""

    _esm = web_source("names.js", "controls.js")

    controls: t.List[str] = t.List().tag(sync=True)  # the ids of their models

    def __init__(self, *parts: w.Widget) -> None:
        found = (part for part in within(*parts) if isinstance(part, _SET_BY_THE_USER))
        super().__init__(controls=[control.model_id for control in found])


def within(*widgets: w.Widget) -> Iterator[w.Widget]:
    """The widgets and all that is in them, innermost first."""
    for widget in widgets:
        yield from within(*getattr(widget, "children", ()))
        yield widget
