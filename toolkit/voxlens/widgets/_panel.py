"""What the widgets share: controls tied to traits, a line for errors, and charts."""

import contextlib
import io
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any, TypeVar

import ipywidgets as w
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from traitlets import TraitError

from voxlens.widgets._html import text

Widget = TypeVar("Widget", bound=w.DOMWidget)

# What voxlens raises for bad input. Anything else is a fault, and is not passed off as a message.
USER_ERRORS = (ValueError, TypeError, IndexError, MemoryError, OSError, TraitError)
_STYLE = files("voxlens.widgets").joinpath("style.css").read_text()


class Refused(TraitError, ValueError):
    """A TraitError as from any widget, and a ValueError as from the rest of voxlens."""


class OutOfRange(Refused, IndexError):
    pass


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """For validators: traitlets undoes a group of changes only on a TraitError."""
    try:
        yield
    except ValueError as error:
        raise Refused(str(error)) from None


def styled(widget: Widget, *classes: str) -> Widget:
    for name in classes:
        widget.add_class(f"vx-{name}")
    return widget


def row(*children: w.Widget, kind: str = "controls") -> w.Box:
    return styled(w.Box(children), kind)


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

    def __init__(self) -> None:
        super().__init__()
        self._message, self._status = styled(w.HTML(), "message"), styled(w.HTML(), "status")
        self._in_sight, self._drawn = True, False
        self._muted = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()})"

    def close(self) -> None:
        """Release the widget and all that is in it."""
        if self.comm is not None:
            close_all(self)

    def _summary(self) -> str:
        raise NotImplementedError

    def _draw(self) -> None:
        raise NotImplementedError

    def _lay_out(self, *parts: w.Widget, outermost: bool = True) -> None:
        if outermost:
            sheet = styled(w.HTML(f"<style>{_STYLE}</style>"), "sheet")
            parts = (sheet, *parts)
            styled(self, "root")
        self.children = (self._status, *parts)
        styled(self, "panel")

    def _changed(self) -> None:
        """Traits are always current, but a tab out of sight draws nothing until it is shown."""
        self._drawn = False
        self._set_in_sight(self._in_sight)

    def _set_in_sight(self, in_sight: bool) -> None:
        self._in_sight = in_sight
        if in_sight and not self._drawn:
            self._draw()
            self._drawn = True

    def _bind(
        self, name: str, control: Widget, shown: Callable[[Any], Any] | None = None
    ) -> Widget:
        """Tie a control to a trait. A refused value leaves a message, and both as they were."""

        def follow(_: Any = None) -> None:
            value = getattr(self, name)
            with self._muting():
                control.value = shown(value) if shown else value

        def lead(change: Any) -> None:
            if not self._muted:
                with self._reporting():
                    setattr(self, name, change.new)
                follow()

        follow()
        self.observe(follow, name)
        control.observe(lead, "value")
        return control

    def _button(self, label: str, action: Callable[[], Any], tooltip: str = "") -> w.Button:
        def clicked(_: Any) -> None:
            with self._reporting():
                action()

        button = w.Button(description=label, tooltip=tooltip)
        button.on_click(clicked)
        return button

    @contextlib.contextmanager
    def _muting(self) -> Iterator[None]:
        """While several things change together, none of them sets off the rest."""
        before, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = before

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        self._message.value = ""
        try:
            yield
        except USER_ERRORS as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        self._message.value = f'<p role="alert">{text(str(error) or type(error).__name__)}</p>'

    @contextlib.contextmanager
    def _working(self, doing: str) -> Iterator[None]:
        before = self._status.value
        self._status.value = f'<p role="status">{text(doing)}…</p>'
        try:
            yield
        finally:
            self._status.value = before


def close_all(*widgets: w.Widget) -> None:
    """ipywidgets holds every widget until it is closed, and closing a box leaves what is in it."""
    for widget in widgets:
        close_all(*getattr(widget, "children", ()), *getattr(widget, "objects", ()))
        for part in (getattr(widget, "layout", None), getattr(widget, "style", None), widget):
            if isinstance(part, w.Widget):
                w.Widget.close(part)  # k3d's own `close` only clears its outputs
