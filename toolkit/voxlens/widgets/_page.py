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
from voxlens.widgets._notices import USER_ERRORS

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
    """`memory` is the page's own folder. The server hands its `kept` on to a reload of the page."""
    os.chdir(folder)  # where the command ran, so that typed paths mean what they do there
    kept = Path(memory, "kept")
    last: dict[str, Any] = {"path": path, "columns": columns, "voxel_size": voxel_size}
    if memory and (kept / "shown.json").exists():
        last = json.loads((kept / "shown.json").read_text())
    source = kept / last["path"] if last.get("is_upload") else last["path"]
    try:
        dashboard = Dashboard(Scan.of(source, last["columns"]), last["voxel_size"], device)
    except USER_ERRORS as error:
        # Voilà would show only that a cell failed. From here, another file can be opened.
        dashboard = Dashboard(None, None, device)
        said = dashboard._files.explain_failure(source and Path(source), error)
        dashboard._message.report(f"{said}. This is the sample scan instead.")
    else:
        dashboard._analyses.include(last.get("computed", ()))
        for part, name, value in last.get("traits", ()):
            with contextlib.suppress(*USER_ERRORS):  # the file may have changed meanwhile
                setattr(getattr(dashboard, part, dashboard), name, value)
    if memory:
        _keep_in(kept, dashboard)
    return dashboard


def _keep_in(kept: Path, dashboard: Dashboard) -> None:
    """Files in `kept` are replaced and never changed, since other pages may have links to them."""
    scratch, uploads = kept.with_name("scratch"), kept / "uploads"
    for folder in (scratch, uploads):
        folder.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(scratch)
    parts: dict[str, Any] = {part: getattr(dashboard, part, dashboard) for part in _KEPT}

    def save() -> None:
        scan = dashboard._state.settings.scan
        path = scan.path
        if path and path.is_relative_to(scratch):  # an upload, which is deleted once it is read
            if path.exists():
                shutil.move(path.parent, uploads)
            path = uploads / path.relative_to(scratch)
        upload = path if path and path.is_relative_to(uploads) else None
        shown = {
            "path": str(upload.relative_to(kept)) if upload else path and str(path),
            "is_upload": upload is not None,
            "columns": scan.columns,
            "voxel_size": dashboard.voxel_size,
            "computed": dashboard._analyses.computed,
            "traits": [(part, n, getattr(parts[part], n)) for part in parts for n in _KEPT[part]],
        }
        (scratch / "shown.json").write_text(json.dumps(shown))
        (scratch / "shown.json").replace(kept / "shown.json")
        for folder in uploads.iterdir():
            if not upload or folder != upload.parent:
                shutil.rmtree(folder)

    # Save before the page shows a change, since a reload interrupts this kernel wherever it is.
    dashboard.before_drawing = save
