"""How a page shows errors, the library's warnings, and work that is under way."""

import contextlib
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ipywidgets as w
from markupsafe import Markup
from traitlets import TraitError

from voxlens.inspection import Progress
from voxlens.widgets._html import Html, each_in, styled

# What voxlens raises for bad input. Any other exception is a bug, and is not shown as a message.
USER_ERRORS = (ValueError, TypeError, IndexError, MemoryError, OSError, TraitError)
QUICK_SECONDS = 0.3  # the page shows no progress for work that ends sooner
TRANSFERS = "voxlens-transfer-"  # the prefix of the folders that uploads and downloads pass through

_STATUS = Markup(
    '<p role="status" style="--vx-since:{since:.1f}s">'
    '{doing}… <progress aria-label="{doing}"{steps}></progress><i></i></p>'
)


def message_of(error: Exception | str) -> str:
    """Return an error's text, without its errno or a temporary folder that the user never saw."""
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    transfer_folder = re.escape(str(Path(tempfile.gettempdir(), TRANSFERS))) + r"\w+[/\\]"
    return re.sub(transfer_folder, "", str(error)) or type(error).__name__


class Notices(Html):
    """Shows a panel's errors. `lines` holds them and the warnings; `status` floats over the page.

    An error lasts until the next action. If it is about a box's text, it lasts as long as the text.
    """

    def __init__(self) -> None:
        super().__init__()
        self.status, self._warnings = styled(Html(), "status"), styled(Html(), "warnings")
        self.lines = styled(w.VBox([self, self._warnings]), "notices")
        self._warnings_by_work: dict[str, list[str]] = {}
        self._error = ""
        self._refused: dict[w.Text, str] = {}
        self._on_page = [self]  # the page's own notices, and then those of its tabs
        styled(self, "message")

    def join(self, page: "Notices") -> None:
        """Become part of a page, which has one status, and where any action clears every error."""
        self._on_page, self.status = page._on_page, page.status
        self._on_page.append(self)

    def report(self, error: Exception | str) -> None:
        self._error = message_of(error)
        self._draw()

    def clear(self) -> None:
        self._error = ""
        self._draw()

    def watch(self, box: w.Text) -> None:
        """Drop the box's error when its text changes. Call this before adding other observers."""
        box.observe(lambda _: self._accept(box), "value")

    def refuses(self, control: w.Widget) -> bool:
        return control in self._refused

    @contextlib.contextmanager
    def reporting(self, box: w.Text | None = None) -> Iterator[None]:
        """Show the error of an action. If the action reads a `box`, the error is that box's."""
        for notices in self._on_page:
            notices.clear()
        try:
            yield
        except USER_ERRORS as error:
            if box is None:
                self._error = message_of(error)
            else:
                self._refused[box] = message_of(error)
            self._draw()
        else:
            self._accept(box)

    def _accept(self, box: w.Text | None) -> None:
        if self._refused.pop(box, None):
            self._draw()

    def _draw(self) -> None:
        errors = filter(None, [*self._refused.values(), self._error])
        self.value = each_in('<p role="alert">{}</p>', errors)

    @contextlib.contextmanager
    def working(self, doing: str, *, clear_warnings: bool = False) -> Iterator[Progress]:
        """Show a clock during some work, and yield a function to which it can report its steps.

        The work's warnings show until the same work is done again, or other work clears them.
        """
        before, start = self.status.value, time.monotonic()

        def progress(done: int = 0, total: int = 0) -> None:
            elapsed = time.monotonic() - start
            if total and elapsed < QUICK_SECONDS:
                return
            steps = Markup(' value="{}" max="{}"').format(done, total) if total else ""
            self.status.value = _STATUS.format(since=-elapsed, doing=doing, steps=steps)

        try:
            progress()
            with collected_warnings() as messages:
                yield progress
            if clear_warnings:
                self._warnings_by_work.clear()
            self.warn(doing, messages)
        finally:
            self.status.value = before

    @property
    def warnings(self) -> list[str]:
        lines = (line for lines in self._warnings_by_work.values() for line in lines)
        return list(dict.fromkeys(lines))

    def warn(self, doing: str, messages: list[str]) -> None:
        """Replace the warnings of one kind of work."""
        self._warnings_by_work[doing] = messages
        self._warnings.value = each_in('<p role="note">{}</p>', self.warnings)

    def button(
        self, label: str, action: Callable[[], Any], tooltip: str = "", *, reads_boxes: bool = False
    ) -> w.Button:
        """Make a button whose errors are shown here.

        If the action `reads_boxes`, it is not run while any box holds refused text, since it would
        use a value other than the one that the user sees.
        """

        def click(_: w.Button) -> None:
            with self.reporting():
                if not (reads_boxes and self._focus_refused_box()):
                    action()

        button = w.Button(description=label, tooltip=tooltip)
        button.on_click(click)
        return button

    def _focus_refused_box(self) -> bool:
        """Move the focus to the first box with refused text, and return whether there is one."""
        for notices in self._on_page:
            for box, error in notices._refused.items():
                box.focus()
                if notices not in (self, self._on_page[0]):  # the box's tab may not be open
                    self.report(error)
                return True
        return False


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collect the warnings that are meant for users. Python still shows or raises them too."""
    messages: list[str] = []
    with warnings.catch_warnings():  # this also makes Python repeat a warning that it showed before
        show = warnings.showwarning

        def collect(message: Any, category: type[Warning], *where: Any) -> None:
            if issubclass(category, UserWarning):
                messages.append(message_of(message))
            show(message, category, *where)

        warnings.showwarning = collect  # type: ignore[assignment]
        yield messages
