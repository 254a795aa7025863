"""The base classes of the inspectors and of the dashboard's tabs.

A panel's state is its traits, and a change goes through three steps:

1. The trait and its validator refuse a bad value. Work that can fail is done here, where an error
   leaves everything as it was.
2. The panel's observer computes what follows from the new value, and calls `_changed`.
3. A panel that stands alone draws itself. A tab tells the dashboard, which draws the page.

Code that sets several traits at once does so inside `hold_trait_notifications`, and computes what
follows from them there. The observers then find the panel up to date, and do nothing.
"""

import re
from collections.abc import Callable
from typing import Any

import ipywidgets as w
from markupsafe import Markup, escape

from voxlens.hashing import HASHES, LAYOUTS
from voxlens.inspection import TableSnapshot
from voxlens.widgets._controls import ControlKeeper, with_descendants
from voxlens.widgets._html import Html, Widget, styled, web_source
from voxlens.widgets._notices import USER_ERRORS, Notices
from voxlens.widgets._number_box import NumberBox

_STYLE = Markup("<style>{}</style>").format(Markup(web_source("style.css")))


class Panel(w.VBox):
    """A widget whose controls are bound to its traits. A subclass supplies these three methods."""

    _brief: Callable[[], str]  # returns a few words for the repr
    _findings: Callable[[], list[str]]  # returns sentences, as text or markup
    _draw: Callable[[], None]  # brings the words, charts and tables up to date

    _stands_alone = True  # or else it is a part of another panel

    def __init__(self, notices: Notices | None = None) -> None:
        super().__init__()
        self._message = notices or Notices()
        self._status = () if notices else (self._message.status,)  # else their owner shows it
        self._reset_control: dict[str, Callable[[], None]] = {}  # by the name of its trait

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._brief()})"

    @property
    def summary(self) -> str:
        """The findings and the advice as plain text, a line for each."""
        lines = [escape(finding).striptags() for finding in self._findings() if finding]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self._message.warnings])

    def close(self) -> None:
        """Release the widget and all that is in it."""
        if self.comm is not None:
            _close_with_descendants(self)

    def _release(self) -> None:
        """Close the widgets that belong to the panel, but are not among its children."""

    def _lay_out(self, kind: str, *parts: w.Widget) -> None:
        if self._stands_alone:
            parts = (styled(Html(_STYLE), "sheet"), *parts, styled(ControlKeeper(*parts), "sheet"))
            styled(self, "root")
        self.children = (*self._status, *parts)
        styled(self, "panel", kind)

    def _changed(self) -> None:
        """Show a change that the user has made."""
        self._draw()

    def _bind(
        self,
        name: str,
        control: Widget,
        to_control: Callable[[Any], Any] = lambda value: value,
        to_trait: Callable[[Any], Any] = lambda value: value,
    ) -> Widget:
        """Tie a control to a trait. A refused value leaves a message, and the trait as it was."""

        box = control if isinstance(control, w.Text) else None

        def set_control(_: Any = None) -> None:
            control.value = to_control(getattr(self, name))

        def set_trait(*_: Any) -> None:
            with self._message.reporting(box):
                try:
                    setattr(self, name, to_trait(control.value))
                except USER_ERRORS as error:
                    error.args = tuple(_with_label(part, name, control) for part in error.args)
                    raise
            if not self._message.refuses(control):  # refused text stays, to be corrected
                set_control()

        def on_control_changed(change: Any) -> None:
            # A dropdown's value is None while its options are replaced.
            if change.new is not None and change.new != to_control(getattr(self, name)):
                set_trait()

        set_control()
        self.observe(set_control, name)
        self._reset_control[name] = set_control
        if box:
            self._message.watch(box)
            box.on_msg(set_trait)  # Enter sends a message, even if the text has not changed
        control.observe(on_control_changed, "value")
        return control

    def _number_box(self, name: str, label: str, kind: type = float, blank: str = "") -> NumberBox:
        """If the box may be left empty, `blank` says what that stands for."""
        box = NumberBox(name, label, kind, blank)
        return self._bind(name, box, box.text_of, box.number_of)

    def _hash_controls(self) -> list[w.Dropdown]:
        return [
            self._bind("layout_name", w.Dropdown(description="Layout", options=LAYOUTS)),
            self._bind("hash_name", w.Dropdown(description="Hash", options=HASHES)),
        ]


class Tab(Panel):
    """A panel in the dashboard.

    The dashboard hands it data by its `show` method, and draws it only while it is open. The tab
    calls `on_change` when the user has changed something in it.
    """

    _stands_alone = False
    _is_drawn = False

    def attach(self, page: Notices, on_change: Callable[[], None]) -> None:
        self._message.join(page)
        self._on_change = on_change

    def draw(self) -> None:
        """Draw the tab, unless nothing has changed since it was last drawn."""
        if not self._is_drawn:
            self._draw()
            self._is_drawn = True

    def _changed(self) -> None:
        self._is_drawn = False
        self._on_change()


class TablePanel(Panel):
    """A panel about one table. As a tab, it is given the dashboard's snapshot of the table."""

    _build: Callable[[TableSnapshot], None]  # makes the controls, and reads the first snapshot
    _read: Callable[[TableSnapshot], None]  # takes in a later snapshot

    def __init__(self, table_grid_or_keys: Any, *, device: Any = None) -> None:
        if self._stands_alone:
            snapshot = TableSnapshot(table_grid_or_keys, device)
            self._source = table_grid_or_keys, device
        else:
            snapshot = table_grid_or_keys
        super().__init__()
        self._answer, self._note = styled(Html(), "answer"), styled(Html(), "note")
        self._build(snapshot)
        if self._stands_alone:
            self._draw()

    def refresh(self) -> None:
        """Read the table again, after it has changed."""
        if self._stands_alone:
            self._read(TableSnapshot(*self._source))
            self._draw()


def _with_label(message: Any, name: str, control: w.Widget) -> Any:
    """Reword an error for the page, with the control's label in place of the trait's name."""
    if not isinstance(message, str):
        return message
    label = control.description.split(" (")[0]
    message = re.sub(rf"^{name}\b", label, message)
    message = re.sub(r"(?<=\d)\.0;", ";", message)  # a box shows a whole float without ".0"
    if "_" in name:  # any other name may be an ordinary word in the middle of a sentence
        message = re.sub(rf"(?<= ){name}\b", label.lower(), message)
    return message


def _close_with_descendants(panel: Panel) -> None:
    """ipywidgets holds every widget until it is closed, and closing a box leaves its children."""
    for widget in with_descendants(panel):
        for part in (getattr(widget, "layout", None), getattr(widget, "style", None), widget):
            if isinstance(part, Panel):
                part._release()
                w.Widget.close(part)  # `Panel.close` would call this function again
            elif isinstance(part, w.Widget):
                part.close()
