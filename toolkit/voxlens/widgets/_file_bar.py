"""The dashboard's controls for opening a cloud and downloading what was made of it."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from voxlens.cloud import PointCloud
from voxlens.io import write
from voxlens.widgets._html import plain, styled
from voxlens.widgets._notices import TRANSFERS, Notices
from voxlens.widgets._transfer import Transfer

_FORMATS = ("ply", "laz", "las", "pcd", "csv", "npz")


class FileBar(w.Box):
    """`result(every_point)` gives the name, less its suffix, and the cloud to download."""

    def __init__(
        self,
        notices: Notices,
        show: Callable[[Path], None],
        result: Callable[[bool], tuple[str, PointCloud]],
    ) -> None:
        self._notices, self._show, self._result = notices, show, result
        self._path = w.Text(
            description="Path", placeholder="or type a path, and Enter", continuous_update=False
        )
        self._path.observe(self._open_typed, "value")
        self._path.on_msg(self._open_typed)  # Enter, also when the text is as it was
        self._transfer = Transfer(notices.reporting()(show), notices.report)
        self._format = w.Dropdown(description="Format", options=_FORMATS)
        self._what = w.Dropdown(description="What to download", options=("voxels", "all points"))
        download = notices.button("Download", self._download, "With all that has been computed")
        super().__init__([self._transfer, self._path, download, self._what, self._format])
        styled(self, "files")

    def suggest_format(self, path: Path | None, flat: bool) -> None:
        """The scan's own, which loses least, where it can be written. Only NPZ holds 2-D."""
        own = path.suffix[1:].lower() if path else ""
        self._format.value = "npz" if flat else own if own in _FORMATS else _FORMATS[0]

    def _open_typed(self, *_: Any) -> None:
        typed = self._path.value.strip().strip("\"'")
        if typed:
            with self._notices.reporting():
                self._show(Path(os.path.expanduser(typed)))  # noqa: PTH111 - takes an unknown ~name
                self._path.value = ""

    def _download(self) -> None:
        with (
            self._notices.working("Writing"),
            tempfile.TemporaryDirectory(prefix=TRANSFERS) as folder,
        ):
            name, cloud = self._result(every_point := self._what.value != "voxels")
            path = Path(
                folder, f"{'points' if every_point else 'downsampled'}.{self._format.value}"
            )
            write(path, cloud)
            self._transfer.offer(plain(name) + path.suffix, path.read_bytes())
