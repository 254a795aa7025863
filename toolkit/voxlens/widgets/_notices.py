"""How a page tells of errors, of the library's warnings, and of work under way."""

import contextlib
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ipywidgets as w
from traitlets import TraitError

from voxlens.inspection import Progress
from voxlens.widgets._html import styled, text

# What voxlens raises for bad input. Anything else is a fault, and is not passed off as a message.
USER_ERRORS = (ValueError, TypeError, IndexError, MemoryError, OSError, TraitError)
QUICK_SECONDS = 0.3  # the page shows nothing of work that ends sooner
TRANSFERS = "voxlens-transfer-"  # begins the folders that uploads and downloads pass through


class Refused(TraitError, ValueError):
    """A TraitError as from any widget, and a ValueError as from the rest of voxlens."""


class OutOfRange(Refused, IndexError):
    pass


@contextlib.contextmanager
def refusing(kind: type[Refused] = Refused) -> Iterator[None]:
    """For validators: traitlets undoes a group of changes only on a TraitError."""
    try:
        yield
    except ValueError as error:
        raise kind(str(error)) from None


def worded(error: Exception | str) -> str:
    """Without an error's number, or a folder that the user never saw."""
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    passing = re.escape(str(Path(tempfile.gettempdir(), TRANSFERS))) + r"\w+[/\\]"
    return re.sub(passing, "", str(error)) or type(error).__name__


class Notices(w.HTML):
    """The errors. `lines` shows them with the warnings, and `status` floats over the page.

    An error lasts until the next action, but that of a box's text lasts as long as the text.
    """

    def __init__(self) -> None:
        super().__init__()
        self.status, self._warnings = styled(w.HTML(), "status"), styled(w.HTML(), "warnings")
        self.lines = styled(w.VBox([self, self._warnings]), "notices")
        self._warned: dict[str, list[str]] = {}
        self._error = ""
        self._refused: dict[w.Text, str] = {}
        self._on_page = [self]
        styled(self, "message")

    def join(self, other: "Notices") -> None:
        """Any action on a page clears the errors of all its parts, and it has one status."""
        self._on_page, self.status = other._on_page, other.status
        self._on_page.append(self)

    def report(self, error: Exception | str) -> None:
        self._error = worded(error)
        self._draw()

    def clear(self) -> None:
        self._error = ""
        self._draw()

    def watch(self, box: w.Text) -> None:
        """Before anything else observes the box, so that new text is judged afresh."""
        box.observe(lambda _: self._accept(box), "value")

    def refuses(self, control: w.Widget) -> bool:
        return control in self._refused

    @contextlib.contextmanager
    def reporting(self, box: w.Text | None = None) -> Iterator[None]:
        """Around an action, which may be to take in the text of a `box`."""
        for notices in self._on_page:
            notices.clear()
        try:
            yield
        except USER_ERRORS as error:
            if box is None:
                self._error = worded(error)
            else:
                self._refused[box] = worded(error)
            self._draw()
        else:
            self._accept(box)

    def _accept(self, box: w.Text | None) -> None:
        if self._refused.pop(box, None):
            self._draw()

    def _draw(self) -> None:
        errors = filter(None, [*self._refused.values(), self._error])
        self.value = "".join(f'<p role="alert">{text(error)}</p>' for error in errors)

    @contextlib.contextmanager
    def working(self, doing: str, *, afresh: bool = False) -> Iterator[Progress]:
        """The work's warnings show until it is done again, or until other work starts `afresh`.

        A clock shows how long it has taken. Work that has steps can tell of them too.
        """
        before, start = self.status.value, time.monotonic()

        def progress(done: int = 0, of: int = 0) -> None:
            if of and time.monotonic() - start < QUICK_SECONDS:
                return
            steps = f' value="{done}" max="{of}"' * (of > 0)
            self.status.value = (
                f'<p role="status" style="--vx-since:{start - time.monotonic():.1f}s">'
                f'{text(doing)}… <progress aria-label="{text(doing)}"{steps}></progress><i></i></p>'
            )

        try:
            progress()
            with heard() as said:
                yield progress
            self.warn(doing, said, afresh=afresh)
        finally:
            self.status.value = before

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(line for lines in self._warned.values() for line in lines))

    def warn(self, doing: str, said: list[str], *, afresh: bool = False) -> None:
        self._warned = ({} if afresh else self._warned) | {doing: said}
        self._warnings.value = "".join(f'<p role="note">{text(s)}</p>' for s in self.warnings)

    def button(
        self, label: str, action: Callable[[], Any], tooltip: str = "", *, reads_boxes: bool = False
    ) -> w.Button:
        """One that `reads_boxes` does nothing while a box shows other than the value in use."""

        def click(_: w.Button) -> None:
            with self.reporting():
                if not (reads_boxes and self._lead_to_refused_box()):
                    action()

        button = w.Button(description=label, tooltip=tooltip)
        button.on_click(click)
        return button

    def _lead_to_refused_box(self) -> bool:
        for notices in self._on_page:
            for box, error in notices._refused.items():
                box.focus()
                if notices not in (self, self._on_page[0]):  # its tab may be out of sight
                    self.report(error)
                return True
        return False


@contextlib.contextmanager
def heard() -> Iterator[list[str]]:
    """Collects the warnings that are meant for users. Python still shows or raises them too."""
    said: list[str] = []
    with warnings.catch_warnings():  # which also forgets what has been shown once already
        show = warnings.showwarning

        def note(message: Any, category: type[Warning], *where: Any) -> None:
            if issubclass(category, UserWarning):
                said.append(worded(message))
            show(message, category, *where)

        warnings.showwarning = note  # type: ignore[assignment]
        yield said
