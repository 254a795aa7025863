"""The dashboard's controls for opening a cloud and downloading its downsampled one."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from voxlens.cloud import PointCloud
from voxlens.io import write
from voxlens.widgets._html import plain
from voxlens.widgets._panel import USER_ERRORS, Notices, styled
from voxlens.widgets._transfer import Transfer

_FORMATS = ("ply", "laz", "las", "pcd", "csv", "npz")


class FileBar(w.Box):
    """`result` gives the name, less its suffix, and the cloud to download."""

    def __init__(
        self,
        notices: Notices,
        show: Callable[[Path], None],
        result: Callable[[], tuple[str, PointCloud]],
    ) -> None:
        self._notices, self._show, self._result = notices, show, result
        self._path = w.Text(placeholder="or type a path, and Enter", continuous_update=False)
        self._path.observe(self._open_typed, "value")
        self._transfer = Transfer(notices.reporting()(self._open_uploaded), notices.report)
        self._format = w.Dropdown(options=_FORMATS, tooltip="The format of the download")
        download = notices.button("Download", self._download, "Save one point for each voxel")
        super().__init__([self._transfer, self._path, download, self._format])
        styled(self, "files")

    def _open_typed(self, change: Any) -> None:
        if change.new.strip():
            with self._notices.reporting():
                self._show(Path(change.new.strip()).expanduser())
                self._path.value = ""

    def _open_uploaded(self, path: Path) -> None:
        try:
            self._show(path)
        except USER_ERRORS as error:  # which would name a folder that the user never saw
            raise ValueError(str(error).replace(str(path), path.name)) from None

    def _download(self) -> None:
        with self._notices.working("Downsampling"), tempfile.TemporaryDirectory() as folder:
            name, cloud = self._result()
            path = Path(folder, f"downsampled.{self._format.value}")
            write(path, cloud)
            self._transfer.offer(plain(name) + path.suffix, path.read_bytes())
