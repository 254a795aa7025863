"""A cloud at one voxel size: all that the dashboard shows."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens._study.coloring import (
    ERROR_COLORMAP,
    Coloring,
    color_points,
    is_categorical,
    magnitudes,
    verdicts,
)
from voxlens._study.neighbors import NeighborStudy
from voxlens._study.tables import Snapshot
from voxlens._survey import root_mean_square
from voxlens.cloud import PointCloud, length_unit
from voxlens.io import read, sample_scan
from voxlens.runtime import library_of
from voxlens.voxels import VoxelGrid, voxel_downsample, voxelize

COUNTS, PROBES, ERRORS = MEASURES = ("points per voxel", "probe length", "interpolation error")


@dataclass(frozen=True, eq=False)
class Scan:
    cloud: PointCloud
    name: str
    unit: str

    @classmethod
    def of(cls, source: Any) -> "Scan":
        if source is None:
            return cls(sample_scan(), "sample scan", "m")
        name = "point cloud"
        if isinstance(source, str | bytes | os.PathLike):
            path = Path(os.fsdecode(source))
            cloud, name = read(path), path.name
        elif library_of(source) == "open3d" and type(source).__name__ == "PointCloud":
            cloud = PointCloud.from_open3d(source)
        else:
            cloud = source if isinstance(source, PointCloud) else PointCloud(source)
        if not np.isfinite(cloud.points).all(axis=1).any():
            raise ValueError(f"{name} has no finite points, so there is nothing to explore")
        return cls(cloud, name, length_unit(cloud))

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

    def unit_of(self, field: str) -> str:
        return "" if field in self.cloud else self.unit


class Settings(NamedTuple):
    scan: Scan
    voxel_size: float
    layout_name: str
    hash_name: str
    device: str
    attribute: str


class Restoration(NeighborStudy):
    """An attribute pooled into voxels and interpolated back, so that the truth is known."""

    worst_means = "restored with the greatest error"

    def __init__(self, grid: VoxelGrid, scan: Scan, attribute: str) -> None:
        self._grid, self.truths = grid, scan.fields[attribute]
        self.has_labels = self.truths.ndim == 1 and is_categorical(attribute, self.truths)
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


class Voxelized:
    def __init__(self, settings: Settings, before: "Voxelized | None" = None) -> None:
        self.settings, scan = settings, settings.scan
        self.grid: VoxelGrid
        self.table: Snapshot
        if before and before.settings._replace(attribute=settings.attribute) == settings:
            self.grid, self.table = before.grid, before.table
        else:
            self.grid = voxelize(
                scan.cloud,
                settings.voxel_size,
                layout=settings.layout_name,
                hash=settings.hash_name,
                device=settings.device,
            )
            self.table = Snapshot(self.grid)
        self.restoration = Restoration(self.grid, scan, settings.attribute)

    def coloring(self, name: str, rows: np.ndarray, k: int) -> tuple[str, Coloring]:
        """A legend's title, and the colours of some finite points."""
        scan = self.settings.scan
        if name in scan.fields:
            return _titled(name, scan.unit_of(name)), color_points(name, scan.fields[name][rows])
        if name != ERRORS:
            by_voxel = self.grid.counts if name == COUNTS else self.table.probe_lengths
            colormap = "viridis" if name == COUNTS else ERROR_COLORMAP
            return name, color_points(name, by_voxel[self.grid.inverse[rows]], colormap)
        attribute, errors = self.settings.attribute, self.restoration.scores(k)[rows]
        if self.restoration.has_labels:
            return f"restored {attribute}", verdicts(errors > 0)
        title = _titled(f"error in {attribute}", scan.unit_of(attribute))
        return title, color_points(name, errors, ERROR_COLORMAP)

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


def _titled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
