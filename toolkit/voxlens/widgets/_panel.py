"""What the widgets share: controls tied to traits, and charts."""

import base64
import contextlib
import io
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as w
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from voxlens.hashing import HASHES, LAYOUTS
from voxlens.inspection import TableSnapshot
from voxlens.widgets._controls import ControlKeeper, within
from voxlens.widgets._html import Widget, styled, text, unmarked, web_source
from voxlens.widgets._notices import USER_ERRORS, Notices, Refused

_STYLE = web_source("style.css")


class Chart(w.HTML):
    """A picture of one figure that is used again and again, and that pyplot never sees."""

    def __init__(self, width: float = 3.6, height: float = 2.55) -> None:
        super().__init__()
        self._figure = Figure((width, height), dpi=130, facecolor="white")
        self._canvas = FigureCanvasAgg(self._figure)
        # Fixed margins, in inches: fitting them would draw everything twice.
        self._box = (0.68 / width, 0.46 / height, 1 - 0.8 / width, 1 - 0.76 / height)
        styled(self, "chart", *["wide"] * (width > 5))

    def draw(self, chart: Callable[..., Any], *data: Any, **options: Any) -> None:
        for old in self._figure.axes:
            old.remove()
        ax = chart(*data, ax=self._figure.add_axes(self._box), **options)
        picture = io.BytesIO()
        self._canvas.print_png(picture, pil_kwargs={"compress_level": 1})
        keys = [key.get_text() for key in ax.get_legend().get_texts()] if ax.get_legend() else []
        alt = f"Chart. {ax.get_title('left')}: {ax.get_ylabel()} against {ax.get_xlabel()}."
        alt += f" It shows: {'; '.join(keys)}." * bool(keys)
        width, height = self._canvas.get_width_height()
        self.value = (
            f'<img alt="{text(alt)}" width="{width}" height="{height}" '
            f'src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
        )


class Panel(w.VBox):
    """State is traits. Controls mirror them, and `_draw` shows them."""

    _alone = True  # or else it is a tab of the dashboard
    _first_to_hear: Callable[[str], None] | None = None  # of a changed trait, by name
    _brief: Callable[[], str]
    _findings: Callable[[], list[str]]  # as markup
    _draw: Callable[[], None]

    def __init__(self) -> None:
        super().__init__()
        self._message = Notices()
        self._show_trait: dict[str, Callable[[], None]] = {}  # in its control
        self._in_sight, self._drawn, self._muted = self._alone, False, False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._brief()})"

    @property
    def summary(self) -> str:
        """The findings and the advice as plain text, a line for each."""
        lines = [unmarked(finding) for finding in self._findings() if finding]
        return "\n".join(lines + [f"Warning: {said}" for said in self._message.warnings])

    def close(self) -> None:
        """Release the widget and all that is in it."""
        if self.comm is not None:
            close_all(self)

    def notify_change(self, change: Any) -> None:
        if self._first_to_hear:
            self._first_to_hear(change["name"])
        super().notify_change(change)

    def _lay_out(self, kind: str, *parts: w.Widget) -> None:
        if self._alone:
            parts = (styled(w.HTML(f"<style>{_STYLE}</style>"), "sheet"), *parts)
            parts += (styled(ControlKeeper(*parts), "sheet"),)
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

        box = control if isinstance(control, w.Text) else None

        def set_control(_: Any = None) -> None:
            with self._muting():
                control.value = shown(getattr(self, name))

        def set_trait(*_: Any) -> None:
            if self._muted:
                return
            with self._message.reporting(box):
                try:
                    setattr(self, name, meant(control.value))
                except USER_ERRORS as error:
                    error.args = tuple(_labelled(said, name, control) for said in error.args)
                    raise
            if not self._message.refuses(control):  # text can be mended
                set_control()

        set_control()
        self.observe(set_control, name)
        self._show_trait[name] = set_control
        if box:
            self._message.watch(box)
            box.on_msg(set_trait)  # Enter, also when the text is as it was
        control.observe(set_trait, "value")
        return control

    def _number_box(self, name: str, label: str, kind: type = float, blank: str = "") -> w.Text:
        """A browser's own box for numbers drops what it cannot read, so that 0,5 becomes 5.

        `blank` says what an empty box stands for, if it may be empty. The trait is then None.
        """

        def meant(typed: str) -> Any:
            if blank and not typed.strip():
                return None
            with contextlib.suppress(ValueError):
                if abs(value := kind(typed)) < math.inf:
                    return value
            expected = "a whole number" if kind is int else "a number, such as 0.5"
            raise Refused(f"{name} is {typed!r}; expected {expected}")

        box = w.Text(description=label, placeholder=blank or "\u200b", continuous_update=False)
        return self._bind(name, box, lambda value: "" if value is None else f"{value:.15g}", meant)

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


def _labelled(said: Any, name: str, control: w.Widget) -> Any:
    """In the page's words: the control's label, less its unit, in place of the trait's name."""
    if not isinstance(said, str):
        return said
    label = control.description.split(" (")[0]
    said = re.sub(rf"^{name}\b", label, said)
    return re.sub(rf"(?<= ){name}\b", label.lower(), said) if "_" in name else said


def close_all(*widgets: w.Widget) -> None:
    """ipywidgets holds every widget until it is closed, and closing a box leaves what is in it."""
    for widget in within(*widgets):
        for part in (getattr(widget, "layout", None), getattr(widget, "style", None), widget):
            if isinstance(part, Panel):
                w.Widget.close(part)  # its own `close` is what called this
            elif isinstance(part, w.Widget):
                part.close()
