"""A cloud at one voxel size: all that the dashboard shows."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    Meaning,
    PointCloud,
    axis_units,
    in_degrees,
    is_finite,
    is_usable,
    is_withheld,
    meaning_of,
    no_data_of,
    up_axis,
    warn_of_withheld,
    z_scale,
)
from voxlens.inspection._neighbors import NeighborSearch
from voxlens.inspection._pairs import check_pair, overlap, with_crs_of
from voxlens.inspection._summaries import in_one_unit, magnitudes, missing_rows, root_mean_square
from voxlens.inspection._tables import TableSnapshot
from voxlens.inspection._voxel_size import choose_voxel_size
from voxlens.io import read, sample_scan
from voxlens.jobs import blanked
from voxlens.mapping import VoxelMap
from voxlens.neighbors import interpolate
from voxlens.runtime import as_path, library_of, real_number
from voxlens.volume import Mesh, TSDFVolume
from voxlens.voxels import VoxelGrid, pool_attribute, voxelize

COUNTS, PROBES, ERRORS = MEASURES = ("points per voxel", "probe length", "interpolation error")
LATER = "later scan"
_POINTS_OF = {
    Mesh: "vertices",
    TSDFVolume: "mesh().vertices",
    VoxelGrid: "centroids",
    VoxelMap: "points",
}


@dataclass(frozen=True, eq=False)
class Scan:
    """A cloud that the dashboard shows, and what follows from it at any voxel size.

    Attributes:
        given: the cloud as it was passed or read.
        name: what the page calls it.
        path: the file that it was read from, if any.
        columns: the names that the user gave to that file's columns.
        known_unit: the unit of a cloud that has no CRS to give one.
        after: a later scan of the same place, as it was passed or read. `later` is what to use.
    """

    given: PointCloud
    name: str
    path: Path | None = None
    columns: list[str] | None = None
    known_unit: str | None = None
    after: "Scan | None" = None
    _sizes: list[float] = field(default_factory=list, init=False)  # caches `natural_size`

    @classmethod
    def of(cls, source: Any, columns: list[str] | None = None) -> "Scan":
        if isinstance(source, Scan):
            return source
        if source is None:
            return cls(sample_scan(), "sample scan", known_unit="m")
        name, path = "point cloud", None
        if isinstance(source, str | bytes | os.PathLike):
            path = as_path(source)
            cloud, name = read(path, columns=columns), path.name
        elif library_of(source) == "open3d" and type(source).__name__ == "PointCloud":
            cloud = PointCloud.from_open3d(source)
        elif isinstance(source, list | tuple) and source and _is_cloud(source[0]):
            raise TypeError(
                f"the dashboard explains one cloud, but got a {type(source).__name__} of "
                f"{len(source)}. To see several together, use vx.show(*clouds); to compare two, "
                "vx.explore(before, after=after)"
            )
        elif type(source) in _POINTS_OF:
            raise TypeError(
                f"the dashboard explains a cloud, but got a {type(source).__name__}. To see it, "
                f"use vx.show; to explore its points, pass its .{_POINTS_OF[type(source)]}"
            )
        else:
            cloud = source if isinstance(source, PointCloud) else PointCloud(source)
        return cls(cloud, name, path, columns)

    def before(self, source: Any, columns: list[str] | None = None) -> "Scan":
        """Return this scan with a later one to compare it with, unless `source` is None."""
        if source is None:
            return self
        after = Scan.of(source, columns)
        scan = replace(self, after=after if after.path else replace(after, name=LATER))
        _ = scan.later  # refuses one that cannot be compared, before any other work
        return scan

    @cached_property
    def _stated(self) -> PointCloud:
        return with_crs_of(self.after.given, self.given) if self.after else self.given

    @cached_property
    def cloud(self) -> PointCloud:
        """The cloud that is measured, shown and downloaded. One in degrees is projected."""
        return self._stated.to_crs("utm") if self.is_projected else self._stated

    @property
    def title(self) -> str:
        return f"{self.name} → {self.after.name}" if self.after else self.name

    @property
    def is_projected(self) -> bool:
        return in_degrees(self._stated)

    @cached_property
    def later(self) -> "Scan | None":
        """`after`, in the coordinates of `cloud`. It is refused if they cannot be compared."""
        if not self.after:
            return None
        cloud = with_crs_of(self.given, self.after.given)
        refusal = f"{self.name} cannot be compared with {self.after.name}"
        try:
            check_pair(self._stated, cloud)
        except ValueError as error:
            raise ValueError(f"{refusal}: {error}") from None
        if not is_usable(cloud).any():
            raise ValueError(f"{refusal}, which has no finite point that is not withheld or noise")
        later = Scan(cloud.to_crs(self.cloud.crs) if self.is_projected else cloud, self.after.name)
        if not overlap(self.points, later.points):
            raise ValueError(
                f"{refusal}: they do not overlap. If they are of one place, bring them into the "
                "same coordinates first"
            )
        return later

    @cached_property
    def units(self) -> tuple[str, ...]:
        """The unit of each coordinate. Distances are in the unit of x."""
        units = (self.known_unit,) * 3 if self.known_unit else axis_units(self.cloud)
        return units[: self.cloud.points.shape[1]]

    def height_unit(self, up: str) -> str:
        """Return the unit of z, or that of x if the scan is turned so that another axis is up."""
        return self.units[-1 if up == "z" else 0]

    @cached_property
    def z_scale(self) -> float:
        return z_scale(self.cloud)

    @cached_property
    def points(self) -> np.ndarray:
        """The points of `kept` with z in the unit of x, for drawing and for distances."""
        return in_one_unit(self.kept.points, self.z_scale)

    @cached_property
    def withheld(self) -> np.ndarray:
        return is_withheld(self.cloud)

    @cached_property
    def kept(self) -> PointCloud:
        """The cloud with NaN for withheld points, so that the others keep their rows."""
        cloud, count = blanked(self.cloud, self.withheld), int(self.withheld.sum())
        if not is_finite(cloud.points).any():
            lacking = "finite points that are not withheld" if count else "finite points"
            raise ValueError(f"{self.name} has no {lacking}, so there is nothing to explore")
        warn_of_withheld(count)
        return cloud

    @cached_property
    def fields(self) -> dict[str, np.ndarray]:
        """The coordinates as z, y and x, and then the attributes. The first is the default."""
        axes = list(zip("xyz", self.cloud.points.T, strict=False))
        return dict(reversed(axes)) | self.cloud.attributes

    @property
    def numeric_fields(self) -> list[str]:
        return [name for name, v in self.fields.items() if v.dtype.kind in "biuf" and v.size]

    @property
    def colorings(self) -> list[str]:
        return list(dict.fromkeys([*(n for n, v in self.fields.items() if v.size), *MEASURES]))

    @property
    def up(self) -> str:
        return up_axis(self.cloud)

    def natural_size(self, device: str) -> float:
        """Return a round voxel size that suits the spacing of the points."""
        if not self._sizes:
            self._sizes.append(choose_voxel_size(self.points, device))
        return self._sizes[0]

    def titled(self, name: str) -> str:
        """Return a field's name, followed by its unit if it is a coordinate."""
        if name in self.cloud.attributes:
            return name
        return f"{name} ({self.units['xyz'.index(name)]})"

    def no_data(self, name: str) -> np.ndarray | None:
        return no_data_of(self.cloud, name) if name in self.cloud.attributes else None


def _is_cloud(item: Any) -> bool:
    """Tell a list of clouds or files from a list of points."""
    return hasattr(item, "points") or isinstance(item, str | os.PathLike) or np.ndim(item) == 2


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
        self._grid, self._withheld, self.truths = grid, scan.withheld, scan.fields[attribute]
        if attribute in scan.cloud.attributes:
            meaning = meaning_of(attribute, self.truths)
            pooled = pool_attribute(grid, scan.kept, attribute)
        else:
            meaning, pooled = Meaning.MEASUREMENT, grid.pool(self.truths)
        self.is_blended = meaning.reduction == "mean"
        # A label is right or wrong. A pulse's time is not blended either, but its error has a size.
        error_has_size = self.truths.ndim > 1 or (
            meaning is Meaning.PART and pooled.dtype.kind == "f"
        )
        self.has_labels = not (self.is_blended or error_has_size)
        self._unknown = missing_rows(self.truths, scan.no_data(attribute))
        empty = missing_rows(pooled, scan.no_data(attribute))
        self._all_known = not empty.any()
        centroids = in_one_unit(grid.centroids, scan.z_scale)
        sources = np.where(empty[:, None], np.nan, centroids)  # a search never finds NaN
        super().__init__(sources, scan.points, pooled, device=grid.device)
        self._errors: dict[int, np.ndarray] = {}  # for the last k
        self._overall_errors: dict[int, float] = {}

    def truth(self, query: int) -> np.ndarray | None:
        return None if self._unknown[query] else self.truths[query]

    def why_alone(self, query: int) -> str:
        return "it is withheld" if self._withheld[query] else super().why_alone(query)

    def scores(self, k: int) -> np.ndarray:
        """Return each point's error. It is 1 for a wrong label, and NaN where it is unknown."""
        k = k if self.is_blended else 1
        if k not in self._errors:
            with np.errstate(invalid="ignore", over="ignore"):
                errors = self._differences(k)
            errors[self._unknown | (self._grid.inverse < 0)] = np.nan
            self._errors = {k: errors}
        return self._errors[k]

    def _differences(self, k: int) -> np.ndarray:
        assert self.values is not None
        if not self.is_blended:
            restored = self.values[self.index.knn(self.queries, 1)[1][:, 0]]
            if self.has_labels:
                return (restored != self.truths).astype(np.float32)
        elif self._all_known:
            restored = self._grid.interpolate(self.values, k)
        else:
            restored = interpolate(
                self.points, self.values, self.queries, k, device=self.index.device
            )
        # With k = 1 the values keep their dtype, in which a difference could wrap around.
        dtype = np.float32 if self.truths.dtype == np.float32 else np.float64
        errors = restored.astype(dtype, copy=False)
        errors -= self.truths
        return np.abs(errors) if errors.ndim == 1 else magnitudes(errors)

    def overall_error(self, k: int) -> float:
        """Return the root mean square of the errors, or the share of wrong labels."""
        if k not in self._overall_errors:
            rms = root_mean_square(self.scores(k))
            self._overall_errors[k] = (
                rms**2 if self.has_labels else rms
            )  # a label's error is 0 or 1
        return self._overall_errors[k]


class VoxelizedScan:
    """A scan's grid, its table, and one attribute as restored from the k nearest voxels.

    All the work that could run out of memory is done on construction, so that a failure leaves the
    dashboard as it was. The grid of `before` is reused if only the attribute differs.
    """

    grid: VoxelGrid
    table: TableSnapshot

    def __init__(self, settings: Settings, k: int, before: "VoxelizedScan | None" = None) -> None:
        self.settings = settings
        scan, size, layout, hash, device, attribute = settings
        if before and before.settings._replace(attribute=attribute) == settings:
            self.grid, self.table = before.grid, before.table
        else:
            self.grid = voxelize(scan.kept, size, layout=layout, hash=hash, device=device)
            self.table = TableSnapshot(self.grid)
        self.restoration = Restoration(self.grid, scan, attribute)
        self.restoration.scores(k)

    @classmethod
    def of(cls, source: Any, size: Any, layout: str, hash: str, device: str) -> "VoxelizedScan":
        scan = Scan.of(source)
        size = scan.natural_size(device) if size is None else size
        size = real_number(size, "voxel_size")
        return cls(Settings(scan, size, layout, hash, device, scan.numeric_fields[0]), 3)

    def refreshed(self, k: int) -> "VoxelizedScan":
        """Return the same for the cloud as it is now, after the user has changed it."""
        scan, attribute = replace(self.settings.scan), self.settings.attribute
        scan = scan.before(scan.after)
        attribute = attribute if attribute in scan.numeric_fields else scan.numeric_fields[0]
        return VoxelizedScan(self.settings._replace(scan=scan, attribute=attribute), k)

    def measure(self, name: str, rows: np.ndarray, k: int) -> np.ndarray:
        """Return one of the `MEASURES` for some points, which must each have a voxel."""
        if name == ERRORS:
            return self.restoration.scores(k)[rows]
        by_voxel = self.grid.counts if name == COUNTS else self.table.probe_lengths
        return by_voxel[self.grid.inverse[rows]]

    def key_of(self, point: int) -> tuple[int, ...] | None:
        """Return the key of a point's voxel, if it has one."""
        voxel = self.grid.inverse[point]
        return self.table.key(voxel) if voxel >= 0 else None

    def first_point_of(self, key: tuple[int, ...]) -> int | None:
        """Return the first point in the voxel that has this key, if there is such a voxel."""
        voxel = self.grid.table.find([key])[0][0]
        return int(np.argmax(self.grid.inverse == voxel)) if voxel >= 0 else None

    def voxel_box(self, point: int) -> np.ndarray | None:
        """Return the lowest and highest corners of a point's voxel, with z in the unit of x."""
        key = self.key_of(point)
        if key is None:
            return None
        corners = (np.array(key, np.float64) + np.array([[0], [1]])) * self.grid.voxel_size
        return in_one_unit(corners, self.settings.scan.z_scale)
