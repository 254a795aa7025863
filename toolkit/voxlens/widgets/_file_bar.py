"""The dashboard's controls for opening a cloud and downloading what was made of it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from voxlens.inspection import Scan
from voxlens.widgets._download import CONTENTS, FORMATS, Download
from voxlens.widgets._html import encodable, styled
from voxlens.widgets._notices import USER_ERRORS, Notices, message_of
from voxlens.widgets._transfer import Transfer

_COLUMNS_ADVICE = re.compile(r"columns=(?:\[([^]]*)\])?")


class FileBar(w.Box):
    """The controls. They call two functions of the dashboard.

    `show(path, columns)` opens a file. `result()` returns what there is to download.
    """

    def __init__(
        self,
        notices: Notices,
        show: Callable[[Path, list[str] | None], None],
        result: Callable[[], Download],
    ) -> None:
        self._notices, self._show, self._result = notices, show, result
        self._path = self._box("Path", "or type a path, and Enter", self._open_typed)
        self._columns = self._box("Columns", "Columns, such as _,x,y,z", self._open_with_columns)
        self._await_columns(None)
        self._transfer = Transfer(self._open_uploaded, notices.report)
        self._format = w.Dropdown(description="Format", options=FORMATS)
        self._what = w.Dropdown(description="What to download", options=CONTENTS)
        download = notices.button(
            "Download", self._download, "With all that has been computed", reads_boxes=True
        )
        parts = self._transfer, self._path, self._columns, download, self._what, self._format
        super().__init__(parts)
        styled(self, "files")

    def suggest_download(self, scan: Scan) -> None:
        """Choose what loses least: the scan's own format, and for a change every point."""
        if scan.later:  # a voxel's mean distance and its commonest verdict need not agree
            self._what.value = "all points"
        own, cloud = scan.path.suffix[1:].lower() if scan.path else "", scan.cloud
        if cloud.points.shape[1] == 2:
            self._format.value = "npz"  # no other format holds 2-D points
        elif own in FORMATS:
            self._format.value = own
        else:
            self._format.value = "laz" if cloud.crs else "ply"  # PLY holds no CRS

    def explain_failure(self, path: Path | None, error: Exception) -> str:
        """Return the error in the page's words. If it asks for columns, show the box for them."""
        message = message_of(error)
        if not _COLUMNS_ADVICE.search(message):
            return message
        self._await_columns(path)
        message = _COLUMNS_ADVICE.sub(_as_typed, message)
        return f"{message}. Type the names into the Columns box above, and Enter; _ skips a column"

    def _box(self, label: str, hint: str, act: Callable[..., None]) -> w.Text:
        box = w.Text(description=label, placeholder=hint, continuous_update=False)
        self._notices.watch(box)
        box.observe(act, "value")
        box.on_msg(act)  # Enter sends a message, even if the text has not changed
        return box

    def _await_columns(self, path: Path | None) -> None:
        self._unread = path
        self._columns.layout.display = None if path else "none"
        if not path:
            self._columns.value = ""

    def _open_typed(self, *_: Any) -> None:
        typed = self._path.value.strip().strip("\"'")
        if typed:
            self._await_columns(None)
            with self._notices.reporting(self._path):
                # Path.expanduser would raise a RuntimeError for an unknown ~name.
                self._open(Path(os.path.expanduser(typed)))  # noqa: PTH111

    def _open_uploaded(self, path: Path) -> bool:
        """Return whether to keep the upload, because it waits for the names of its columns."""
        self._path.value = ""
        self._await_columns(None)
        with self._notices.reporting():
            self._open(path)
        return self._unread is not None

    def _open_with_columns(self, *_: Any) -> None:
        """The names may be typed as x,y,z, or as a Python list."""
        typed = self._columns.value.strip(" []")
        if typed and self._unread:
            self._path.value = ""
            with self._notices.reporting(self._columns):
                self._open(self._unread, [name.strip(" '\"") for name in typed.split(",")])

    def _open(self, path: Path, columns: list[str] | None = None) -> None:
        try:
            self._show(path, columns)
        except USER_ERRORS as error:
            raise ValueError(self.explain_failure(path, error)) from None
        self._path.value = ""
        self._await_columns(None)
        self._transfer.discard()

    def _download(self) -> None:
        with self._notices.working("Writing"):
            name, content = self._result().file(self._what.value, self._format.value)
            self._transfer.offer(encodable(name), content)


def _as_typed(advice: re.Match[str]) -> str:
    """Turn a reader's advice to pass `columns=[...]` into what to type in the box."""
    return "“" + re.sub("[' ]", "", advice[1]) + "”" if advice[1] else "the Columns box"
