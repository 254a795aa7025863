"""A cloud at one voxel size: all that the dashboard shows."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Meaning, PointCloud, length_unit, meaning_of
from voxlens.inspection._neighbors import NeighborSearch
from voxlens.inspection._summaries import magnitudes, root_mean_square
from voxlens.inspection._tables import TableSnapshot
from voxlens.inspection._voxel_size import choose_voxel_size
from voxlens.io import read, sample_scan
from voxlens.runtime import library_of, real_number
from voxlens.voxels import VoxelGrid, voxel_downsample, voxelize

COUNTS, PROBES, ERRORS = MEASURES = ("points per voxel", "probe length", "interpolation error")


@dataclass(frozen=True, eq=False)
class Scan:
    cloud: PointCloud
    name: str
    unit: str
    path: Path | None = None

    @classmethod
    def of(cls, source: Any) -> "Scan":
        if source is None:
            return cls(sample_scan(), "sample scan", "m")
        name, path = "point cloud", None
        if isinstance(source, str | bytes | os.PathLike):
            path = Path(os.fsdecode(source))
            cloud, name = read(path), path.name
        elif library_of(source) == "open3d" and type(source).__name__ == "PointCloud":
            cloud = PointCloud.from_open3d(source)
        else:
            cloud = source if isinstance(source, PointCloud) else PointCloud(source)
        if not np.isfinite(cloud.points).all(axis=1).any():
            raise ValueError(f"{name} has no finite points, so there is nothing to explore")
        return cls(cloud, name, length_unit(cloud), path)

    @cached_property
    def fields(self) -> dict[str, np.ndarray]:
        """The coordinates, last first, and then the attributes."""
        axes = list(zip("xyz", self.cloud.points.T, strict=False))
        return dict(reversed(axes)) | self.cloud.attributes

    @property
    def numeric_fields(self) -> list[str]:
        return [name for name, v in self.fields.items() if v.dtype.kind in "biuf" and v.size]

    @property
    def colorings(self) -> list[str]:
        return list(dict.fromkeys([*(n for n, v in self.fields.items() if v.size), *MEASURES]))

    @property
    def from_camera(self) -> bool:
        """PCL gives a depth camera's cloud a viewpoint that is half a turn about x."""
        return np.array_equal(np.abs(self.cloud.metadata.get("viewpoint", ()))[3:], (0, 1, 0, 0))

    def titled(self, field: str) -> str:
        """A coordinate's name comes with its unit."""
        return field if field in self.cloud else f"{field} ({self.unit})"


class Settings(NamedTuple):
    scan: Scan
    voxel_size: float
    layout_name: str
    hash_name: str
    device: str
    attribute: str


class Restoration(NeighborSearch):
    """An attribute pooled into voxels and interpolated back, so that the truth is known."""

    worst_means = "restored with the greatest error"

    def __init__(self, grid: VoxelGrid, scan: Scan, attribute: str) -> None:
        self._grid, self.truths = grid, scan.fields[attribute]
        is_label = meaning_of(attribute, self.truths) is Meaning.LABEL
        self.has_labels = is_label and self.truths.ndim == 1
        pooled = grid.pool(self.truths, "mode" if self.has_labels else "mean")
        super().__init__(grid.centroids, scan.cloud.points, pooled, device=grid.device)
        self._errors: dict[int, np.ndarray] = {}

    def scores(self, k: int) -> np.ndarray:
        """Each point's error: a distance between values, or 1 for a wrong label."""
        k = 1 if self.has_labels else k
        if k not in self._errors:
            restored = self._grid.interpolate(self.values, k)
            if self.has_labels:
                errors = np.where(self._grid.inverse < 0, np.nan, restored != self.truths)
            else:
                with np.errstate(invalid="ignore"):
                    restored -= self.truths
                errors = np.abs(restored) if restored.ndim == 1 else magnitudes(restored)
            self._errors = {k: errors}
        return self._errors[k]

    def overall_error(self, k: int) -> float:
        """The root mean square, or the share of wrong labels."""
        return root_mean_square(self.scores(k)) ** (2 if self.has_labels else 1)


class VoxelizedScan:
    """Making one takes every step that could run out of memory, for a blend of k voxels."""

    grid: VoxelGrid
    table: TableSnapshot

    def __init__(self, settings: Settings, k: int, before: "VoxelizedScan | None" = None) -> None:
        self.settings = settings
        scan, size, layout, hash, device, attribute = settings
        if before and before.settings._replace(attribute=attribute) == settings:
            self.grid, self.table = before.grid, before.table
        else:
            self.grid = voxelize(scan.cloud, size, layout=layout, hash=hash, device=device)
            self.table = TableSnapshot(self.grid)
        self.restoration = Restoration(self.grid, scan, attribute)
        self.restoration.scores(k)

    @classmethod
    def of(cls, source: Any, size: Any, layout: str, hash: str, device: str) -> "VoxelizedScan":
        scan = Scan.of(source)
        size = choose_voxel_size(scan.cloud.points, device) if size is None else size
        size = real_number(size, "voxel_size")
        return cls(Settings(scan, size, layout, hash, device, scan.numeric_fields[0]), 3)

    def refreshed(self, k: int) -> "VoxelizedScan":
        """From the cloud as it is now."""
        scan, attribute = replace(self.settings.scan), self.settings.attribute
        attribute = attribute if attribute in scan.numeric_fields else scan.numeric_fields[0]
        return VoxelizedScan(self.settings._replace(scan=scan, attribute=attribute), k)

    def measure(self, name: str, rows: np.ndarray, k: int) -> np.ndarray:
        """One of the `MEASURES`, at some points that have a voxel."""
        if name == ERRORS:
            return self.restoration.scores(k)[rows]
        by_voxel = self.grid.counts if name == COUNTS else self.table.probe_lengths
        return by_voxel[self.grid.inverse[rows]]

    def downsampled(self) -> tuple[str, PointCloud]:
        """A file name without its suffix, and one point for each voxel."""
        scan, size, device = self.settings.scan, self.settings.voxel_size, self.settings.device
        return f"{Path(scan.name).stem}-{size:g}", voxel_downsample(scan.cloud, size, device=device)

    def voxel_of(self, point: int) -> tuple[tuple[int, ...], np.ndarray] | None:
        """The key of a point's voxel, and the voxel's lowest and highest corners."""
        voxel = self.grid.inverse[point]
        if voxel < 0:
            return None
        key = self.table.key(voxel)
        return key, (np.array(key, np.float64) + np.array([[0], [1]])) * self.grid.voxel_size
