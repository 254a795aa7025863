"""What the kernel behind `voxlens explore` runs."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from voxlens.inspection import Scan
from voxlens.widgets._dashboard import Dashboard
from voxlens.widgets._notices import USER_ERRORS


def page(
    folder: str,
    path: str | None,
    voxel_size: float | None,
    device: str | None,
    memory: str = "",
    columns: list[str] | None = None,
    after: str | None = None,
) -> Dashboard:
    """Make the dashboard for one browser tab.

    `memory` is a folder of this page's own. What the page shows is saved in its subfolder `kept`,
    which the server copies to the new page after a reload.
    """
    os.chdir(folder)  # typed paths are relative to where the command ran
    kept = Path(memory, "kept")
    last: dict[str, Any] = {"path": path, "columns": columns, "voxel_size": voxel_size}
    last["after"] = after
    if memory and (kept / "shown.json").exists():
        last = json.loads((kept / "shown.json").read_text())
    source = kept / last["path"] if last.get("is_upload") else last["path"]
    try:
        scan = Scan.of(source, last["columns"]).before(last["after"], last["columns"])
        dashboard = Dashboard(scan, last["voxel_size"], device)
    except USER_ERRORS as error:
        # Voilà would show only that a cell failed. In a dashboard, the user can open another file.
        dashboard = Dashboard(None, None, device)
        message = dashboard._files.explain_failure(source and Path(source), error)
        dashboard._message.report(f"{message}. This is the sample scan instead.")
    else:
        dashboard._analyses.include(last.get("computed", ()))
        for part, name, value in last.get("traits", ()):
            with contextlib.suppress(*USER_ERRORS):  # the file may have changed meanwhile
                setattr(_part_of(dashboard, part), name, value)
        if "tools" in last:
            dashboard.view.restore_tools(last["tools"])
    if memory:
        _keep_in(kept, dashboard)
    return dashboard


def _traits_to_keep(dashboard: Dashboard) -> list[tuple[str, str, Any]]:
    """Return the part, name and value of each trait that a reload restores.

    They are in the order to set them: a layout limits the load, an attribute chooses a colouring,
    and a colouring is computed with the parameters. The part "" is the dashboard itself.
    """
    names_by_part = [
        ("", ("layout_name", "hash_name", "device", "attribute", "up")),
        ("analysis", tuple(dashboard.analysis.options)),
        ("", ("color_by",)),
        ("neighbors", ("k", "query")),
        ("sizes", ("tolerance",)),
        ("load", ("load_factor", "erased")),
    ]
    return [
        (part, name, getattr(_part_of(dashboard, part), name))
        for part, names in names_by_part
        for name in names
    ]


def _part_of(dashboard: Dashboard, part: str) -> Any:
    return getattr(dashboard, part) if part else dashboard


def _keep_in(kept: Path, dashboard: Dashboard) -> None:
    """Save the page's state in `kept` after every change.

    Files there are replaced and never rewritten, since other pages may have hard links to them.
    """
    scratch, uploads = kept.with_name("scratch"), kept / "uploads"
    for folder in (scratch, uploads):
        folder.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(scratch)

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
            "after": str(scan.after.path) if scan.after else None,
            "voxel_size": dashboard.voxel_size,
            "computed": dashboard._analyses.computed,
            "traits": _traits_to_keep(dashboard),
            "tools": dashboard.view.tools(),
        }
        (scratch / "shown.json").write_text(json.dumps(shown))
        (scratch / "shown.json").replace(kept / "shown.json")
        for folder in uploads.iterdir():
            if not upload or folder != upload.parent:
                shutil.rmtree(folder)

    # Save before the page shows a change, since a reload interrupts this kernel wherever it is.
    dashboard.before_drawing = save
    dashboard.view.observe(lambda _: save(), ["section", "measured", "selected"])
