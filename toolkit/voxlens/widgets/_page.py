"""What the kernel behind `voxlens explore` runs."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from voxlens.inspection import Scan
from voxlens.widgets._analysis import PARAMETERS
from voxlens.widgets._dashboard import Dashboard
from voxlens.widgets._notices import USER_ERRORS, worded

# By part, in the order to set them: a layout limits the load, an attribute picks a colour, and a
# colour is computed with the parameters. Any other name than a tab's is the dashboard itself.
_KEPT = {
    "": ("layout_name", "hash_name", "device", "attribute", "up"),
    "analysis": PARAMETERS,
    "dashboard": ("color_by",),
    "neighbors": ("k", "query"),
    "sizes": ("tolerance",),
    "load": ("load_factor", "erased"),
}


def page(
    folder: str,
    path: str | None,
    voxel_size: float | None,
    device: str | None,
    memory: str = "",
    columns: list[str] | None = None,
) -> Dashboard:
    """`memory` is the browser tab's own folder, which outlasts a reload and so this kernel."""
    os.chdir(folder)  # where the command ran, so that typed paths mean what they do there
    saved = Path(memory, "shown.json")
    last: dict[str, Any] = {"path": path, "voxel_size": voxel_size}
    if memory and saved.exists():
        last = json.loads(saved.read_text())
    try:
        is_given = path and last["path"] and Path(last["path"]) == Path(path)
        dashboard = Dashboard(
            Scan.of(last["path"], columns if is_given else None), last["voxel_size"], device
        )
    except USER_ERRORS as error:
        # Voilà would show only that a cell failed. From here, another file can be opened.
        said = f"{worded(error)}. This is the sample scan instead."
        dashboard = Dashboard(None, None, device, said)
    else:
        for part, name, value in last.get("traits", ()):
            with contextlib.suppress(*USER_ERRORS):  # the file may have changed meanwhile
                setattr(getattr(dashboard, part, dashboard), name, value)
    if memory:
        _keep_in(saved, dashboard)
    return dashboard


def _keep_in(saved: Path, dashboard: Dashboard) -> None:
    scratch, kept = saved.with_name("scratch"), saved.with_name("kept")
    scratch.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(scratch)
    parts: dict[str, Any] = {part: getattr(dashboard, part, dashboard) for part in _KEPT}

    def save(_: Any) -> None:
        path = dashboard.path
        if path and path.is_relative_to(scratch):  # an upload, which is deleted once it is read
            if path.exists():
                shutil.rmtree(kept, ignore_errors=True)
                shutil.move(path.parent, kept)
            path = kept / path.name
        traits = [(part, n, getattr(parts[part], n)) for part in parts for n in _KEPT[part]]
        shown = {"path": path and str(path), "voxel_size": dashboard.voxel_size, "traits": traits}
        saved.with_suffix(".new").write_text(json.dumps(shown))
        saved.with_suffix(".new").replace(saved)

    # Before the page shows a change: a reload interrupts this kernel wherever it is.
    watched = {"voxel_size"}.union(*_KEPT.values())
    for part in parts.values():
        part._first_to_hear = lambda name: save(name) if name in watched else None
    dashboard.observe(save, "grid")
