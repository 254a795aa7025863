"""Uploads from the browser's machine, and downloads to it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget

from voxlens.widgets._html import web_source
from voxlens.widgets._notices import TRANSFERS


class Transfer(anywidget.AnyWidget):
    """A button that uploads a file, and a way to offer one for download.

    Uploads come in pieces: Jupyter's server drops the connection at a message of 10 MiB, which is
    how ipywidgets' own FileUpload would send a scan. An upload is deleted after `on_file`, unless
    that returns True to read it again later.
    """

    _esm = web_source("transfer.js")

    def __init__(
        self, on_file: Callable[[Path], bool], on_error: Callable[[Exception], None]
    ) -> None:
        self._folder: tempfile.TemporaryDirectory | None = None
        super().__init__()
        self._on_file, self._on_error = on_file, on_error
        self.on_msg(self._receive)

    def offer(self, name: str, content: bytes) -> None:
        self.send({"kind": "download", "name": name}, [content])

    def _receive(self, _: Any, piece: dict[str, Any], buffers: list[memoryview]) -> None:
        if piece.get("kind") != "piece":
            return
        more, is_needed = not piece["last"], False
        try:
            if piece["first"] or self._folder is None:
                self.discard()
                self._folder = tempfile.TemporaryDirectory(prefix=TRANSFERS)
            path = Path(self._folder.name, Path(piece["name"]).name)
            with path.open("ab") as file:
                file.writelines(buffers)
            if not more:
                is_needed = self._on_file(path)
        except OSError as error:
            more = False
            self._on_error(error)
        finally:
            if not (more or is_needed):
                self.discard()
            self.send({"kind": "received", "more": more})

    def close(self) -> None:
        self.discard()
        super().close()

    def discard(self) -> None:
        if self._folder:
            self._folder.cleanup()
        self._folder = None
