"""What the dashboard's Download button saves."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, is_finite
from voxlens.inspection import Scan
from voxlens.io import write
from voxlens.runtime import counted, users_stacklevel
from voxlens.voxels import voxel_downsample
from voxlens.widgets._notices import TRANSFERS

CONTENTS = ("voxels", "all points", "selection")
# A portable file has the types that Open3D and PCL expect.
FORMATS = ("ply", "laz", "las", "pcd", "csv", "npz", "portable ply", "portable pcd")

# What the writers say to a program, and what that is in the page.
_IN_THE_PAGES_WORDS = {
    r"vx\.write\(\.\.\., portable=True\)": "the format “portable {suffix}”",
    r"subtract an origin first, or write PLY": "the format “portable ply” keeps them",
    r"write \.las instead": "choose the format “las”",
    r"; set cloud\.crs to the whole system": "",
    r"; shorten it": "; choose the format “npz”",
    r"points has shape \(\d+, 2\);.*": "the points have no z; choose the format “npz”",
}


class Download(NamedTuple):
    """The page as it is now. `annotated` is the scan with all that has been computed."""

    scan: Scan
    annotated: PointCloud
    voxel_size: float
    device: str
    selected: np.ndarray

    def file(self, what: str, format: str) -> tuple[str, bytes]:
        """Return the name and the content of a file: one of `CONTENTS` in one of `FORMATS`."""
        suffix = format.removeprefix("portable ")
        stem, cloud = self._contents(what)
        name = f"{stem}.{suffix}"
        if suffix in ("las", "laz"):
            cloud = _finite_part(cloud, name, suffix)
        return name, _encoded(cloud, name, suffix, portable=format != suffix)

    def _contents(self, what: str) -> tuple[str, PointCloud]:
        stem = Path(self.scan.name).stem + ("-utm" if self.scan.is_projected else "")
        if what == "selection":
            if not self.selected.any():
                raise ValueError("No point is selected: draw around some with the Lasso first")
            return f"{stem}-selection", self.annotated[self.selected]
        if what == "all points":
            return f"{stem}-annotated", self.annotated
        coarse = voxel_downsample(self.annotated, self.voxel_size, device=self.device)
        return f"{stem}-{self.voxel_size:g}", coarse


def _finite_part(cloud: PointCloud, name: str, suffix: str) -> PointCloud:
    finite = is_finite(cloud.points)
    if finite.all():
        return cloud
    kept = int(finite.sum())
    warnings.warn(
        f"{name} has the {counted(kept, 'finite point')}: {suffix.upper()} cannot hold the "
        f"{len(cloud) - kept:,} not finite",
        stacklevel=users_stacklevel(),
    )
    return cloud[finite]


def _encoded(cloud: PointCloud, name: str, suffix: str, *, portable: bool) -> bytes:
    """Write a cloud, and pass on the writer's errors and warnings in the page's words."""
    with tempfile.TemporaryDirectory(prefix=TRANSFERS) as folder:
        path = Path(folder, f"download.{suffix}")  # this machine may not allow the real name

        def reworded(message: object) -> str:
            said = str(message).removeprefix(f"{path}: ")
            for advice, in_page in _IN_THE_PAGES_WORDS.items():
                said = re.sub(advice, in_page.format(suffix=suffix), said)
            said = re.sub(r"(?<=the metadata )\[(.*?)\]", r"\1", said)
            return f"{name}: {said}"

        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                write(path, cloud, portable=portable)
            except ValueError as error:
                raise ValueError(reworded(error)) from None
        for each in caught:
            warnings.warn(reworded(each.message), each.category, stacklevel=users_stacklevel())
        return path.read_bytes()
