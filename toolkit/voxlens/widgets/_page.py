"""What the kernel behind `voxlens explore` runs."""

import os

from voxlens.widgets._dashboard import Dashboard, explore
from voxlens.widgets._panel import USER_ERRORS


def page(folder: str, path: str | None, voxel_size: float | None, device: str | None) -> Dashboard:
    os.chdir(folder)  # where the command ran, so that typed paths mean what they do there
    try:
        return explore(path, voxel_size, device=device)
    except USER_ERRORS as error:
        # Voilà would show only that a cell failed. From here, another file can be opened.
        return Dashboard(None, None, device, f"{error}. This is the sample scan instead.")
