"""The dashboard's controls for opening a cloud and downloading its downsampled one."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from voxlens.io import write
from voxlens.voxels import voxel_downsample
from voxlens.widgets._html import plain
from voxlens.widgets._panel import USER_ERRORS, styled
from voxlens.widgets._transfer import Transfer

if TYPE_CHECKING:
    from voxlens.widgets._dashboard import Dashboard

_FORMATS = ("ply", "laz", "las", "pcd", "csv", "npz")


class FileBar(w.Box):
    def __init__(self, dashboard: "Dashboard") -> None:
        self._dashboard = dashboard
        self._path = w.Text(placeholder="or type a path, and Enter", continuous_update=False)
        self._path.observe(self._open_typed, "value")
        self._transfer = Transfer(self._open_uploaded, dashboard._report)
        self._format = w.Dropdown(options=_FORMATS, tooltip="The format of the download")
        download = dashboard._button("Download", self._download, "Save one point for each voxel")
        super().__init__([self._transfer, self._path, download, self._format])
        styled(self, "files")

    def _open_typed(self, change: Any) -> None:
        if change.new.strip():
            with self._dashboard._reporting():
                self._dashboard.show(Path(change.new.strip()).expanduser())
                self._path.value = ""

    def _open_uploaded(self, path: Path) -> None:
        with self._dashboard._reporting():
            try:
                self._dashboard.show(path)
            except USER_ERRORS as error:  # which would name a folder that the user never saw
                raise ValueError(str(error).replace(str(path), path.name)) from None

    def _download(self) -> None:
        settings, suffix = self._dashboard._state.settings, self._format.value
        size = settings.voxel_size
        with self._dashboard._working("Downsampling"), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"downsampled.{suffix}")
            write(path, voxel_downsample(settings.scan.cloud, size, device=settings.device))
            name = f"{plain(Path(settings.scan.name).stem)}-{size:g}.{suffix}"
            self._transfer.offer(name, path.read_bytes())
