"""What the widgets share: controls tied to traits, and charts."""

import contextlib
import io
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import ipywidgets as w
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from voxlens.hashing import HASHES, LAYOUTS
from voxlens.inspection import TableSnapshot
from voxlens.widgets._html import Widget, styled
from voxlens.widgets._notices import Notices

_STYLE = files("voxlens.widgets").joinpath("style.css").read_text()


class Chart(w.Image):
    """A picture of one figure that is used again and again, and that pyplot never sees."""

    def __init__(self, width: float = 3.6, height: float = 2.55) -> None:
        super().__init__(format="png")
        self._figure = Figure((width, height), dpi=130, facecolor="white")
        self._canvas = FigureCanvasAgg(self._figure)
        # Fixed margins, in inches: fitting them would draw everything twice.
        self._box = (0.68 / width, 0.46 / height, 1 - 0.8 / width, 1 - 0.76 / height)
        styled(self, "chart", *["wide"] * (width > 5))

    def draw(self, chart: Callable[..., Any], *data: Any, **options: Any) -> None:
        for old in self._figure.axes:
            old.remove()
        chart(*data, ax=self._figure.add_axes(self._box), **options)
        picture = io.BytesIO()
        self._canvas.print_png(picture, pil_kwargs={"compress_level": 1})
        self.value = picture.getvalue()


class Panel(w.VBox):
    """State is traits. Controls mirror them, and `_draw` shows them."""

    _alone = True  # or else it is a tab of the dashboard
    _summary: Callable[[], str]
    _draw: Callable[[], None]

    def __init__(self) -> None:
        super().__init__()
        self._message = Notices()
        self._in_sight, self._drawn, self._muted = self._alone, False, False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()})"

    def close(self) -> None:
        """Release the widget and all that is in it."""
        if self.comm is not None:
            close_all(self)

    def _lay_out(self, kind: str, *parts: w.Widget) -> None:
        if self._alone:
            parts = (styled(w.HTML(f"<style>{_STYLE}</style>"), "sheet"), *parts)
            styled(self, "root")
        self.children = (self._message.status, *parts)
        styled(self, "panel", kind)

    def _changed(self) -> None:
        """Traits are always current, but a tab out of sight draws nothing until it is shown."""
        self._drawn = False
        if self._in_sight:
            self._draw()
            self._drawn = True

    def _bind(
        self,
        name: str,
        control: Widget,
        shown: Callable[[Any], Any] = lambda value: value,
        meant: Callable[[Any], Any] = lambda value: value,
    ) -> Widget:
        """Tie a control to a trait. A refused value leaves a message, and the trait as it was."""

        def set_control(_: Any = None) -> None:
            with self._muting():
                control.value = shown(getattr(self, name))

        def set_trait(change: Any) -> None:
            if not self._muted:
                with self._message.reporting():
                    setattr(self, name, meant(change.new))
                if not (isinstance(control, w.Text) and self._message.value):  # text can be mended
                    set_control()

        set_control()
        self.observe(set_control, name)
        control.observe(set_trait, "value")
        return control

    def _hash_controls(self) -> list[w.Dropdown]:
        return [
            self._bind("layout_name", w.Dropdown(description="Layout", options=LAYOUTS)),
            self._bind("hash_name", w.Dropdown(description="Hash", options=HASHES)),
        ]

    @contextlib.contextmanager
    def _muting(self) -> Iterator[None]:
        """While several things change together, none of them sets off the rest."""
        before, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = before


class Tab(Panel):
    """An inspector in the dashboard, which hands it its data through `show`."""

    _alone = False

    def join(self, page: Notices) -> None:
        self._message.join(page)

    def set_in_sight(self, in_sight: bool) -> None:
        self._in_sight = in_sight
        if not self._drawn:
            self._changed()


class TablePanel(Panel):
    """A panel about one table. As a tab, it is given the dashboard's snapshot."""

    _build: Callable[[TableSnapshot], None]
    _read: Callable[[TableSnapshot], None]

    def __init__(self, table_grid_or_keys: Any, *, device: Any = None) -> None:
        snapshot = TableSnapshot(table_grid_or_keys, device) if self._alone else table_grid_or_keys
        super().__init__()
        self._source = (table_grid_or_keys, device) if self._alone else None
        self._answer, self._note = styled(w.HTML(), "answer"), styled(w.HTML(), "note")
        self._build(snapshot)

    def refresh(self) -> None:
        """Read the table again, after it has changed."""
        if self._source:
            self._read(TableSnapshot(*self._source))


def close_all(*widgets: w.Widget) -> None:
    """ipywidgets holds every widget until it is closed, and closing a box leaves what is in it."""
    for widget in widgets:
        close_all(*getattr(widget, "children", ()), *getattr(widget, "objects", ()))
        for part in (getattr(widget, "layout", None), getattr(widget, "style", None), widget):
            if isinstance(part, w.Widget):
                w.Widget.close(part)  # k3d's own `close` only clears its outputs
