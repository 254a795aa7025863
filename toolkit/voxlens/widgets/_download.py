"""What the dashboard's Download button saves."""

from pathlib import Path
from typing import NamedTuple

from voxlens.cloud import PointCloud
from voxlens.inspection import Scan
from voxlens.voxels import voxel_downsample


class Download(NamedTuple):
    """The page as it is now. `annotated` is the scan with all that has been computed."""

    scan: Scan
    annotated: PointCloud
    voxel_size: float
    device: str

    def contents(self, every_point: bool) -> tuple[str, PointCloud]:
        """Return a file name without its suffix, and the cloud to write."""
        name = Path(self.scan.name).stem + ("-utm" if self.scan.is_projected else "")
        if every_point:
            return f"{name}-annotated", self.annotated
        coarse = voxel_downsample(self.annotated, self.voxel_size, device=self.device)
        return f"{name}-{self.voxel_size:g}", coarse
