"""The points of a conversion, chunk by chunk, as the output is to hold them."""

import warnings
from collections.abc import Iterator

import numpy as np

from voxlens.cloud import Bounds, PointCloud, crs_name, is_finite, is_withheld
from voxlens.runtime import counted, users_stacklevel
from voxlens.tiles._progress import progress
from voxlens.tiles._reading import naming
from voxlens.tiles.convert._header import Header
from voxlens.tiles.convert._inputs import Input, Inputs
from voxlens.tiles.convert._lattice import Lattice


class Stream:
    """Every chunk has the attributes, CRS and metadata of `schema`. `points` counts their rows."""

    def __init__(
        self, inputs: Inputs, header: Header, bounds: Bounds | None, for_tiles: bool
    ) -> None:
        self._inputs, self._header, self._bounds = inputs, header, bounds
        self.points = self._withheld = self._not_finite = 0
        # Points are rounded as LAS will round them before they are cropped or given to a tile.
        # Otherwise some would be stored just beyond their box.
        self._lattice = header.lattice if inputs.reprojects else None
        if for_tiles and header.lattice is None:
            self._lattice = Lattice.finest(inputs.schema)

        points, attributes = inputs.schema.points, dict(inputs.schema.attributes)
        self._renumbers_scans = any(header.first_scans)
        if self._renumbers_scans:
            attributes["scan"] = attributes["scan"].astype(np.int32)
        self.schema = PointCloud(points, attributes, inputs.schema.crs, metadata=header.metadata)

    def chunks(self) -> Iterator[PointCloud]:
        """Yields at least one chunk. After the last, it warns of the points that were left out."""
        files = self._inputs.files
        # Unless the points move, the reader can crop them, and so skip the rest of a COPC file.
        crop_early = None if self._inputs.reprojects else self._bounds
        with progress("converting", len(files), "files") as bar:
            for file, first_scan in zip(files, self._header.first_scans, strict=True):
                for chunk in file.reader.chunks(file.tile, crop_early):
                    with naming(file.tile.path):
                        chunk = self._converted(chunk, file, first_scan)
                    self.points += len(chunk)
                    yield chunk
                bar.update()
        self._report()

    def _converted(self, chunk: PointCloud, file: Input, first_scan: int) -> PointCloud:
        # Without their flag, withheld points would pass for real ones.
        withheld = None if "withheld" in self.schema else is_withheld(chunk)
        attributes = {name: chunk[name] for name in self.schema.attributes}
        if self._renumbers_scans:
            scans = attributes["scan"].astype(np.int32)
            has_pose = (scans >= 0) & (scans < len(file.metadata["poses"]))
            attributes["scan"] = np.where(has_pose, scans + first_scan, -1)
        cloud = PointCloud(chunk.points, attributes, file.crs)
        if self._inputs.reprojects:
            cloud = cloud.to_crs(self.schema.crs)
        points = self._lattice.rounded(cloud.points) if self._lattice else cloud.points

        kept = np.ones(len(points), bool)
        if self._bounds:
            kept = self._bounds.holds(points)
        elif self._header.is_las:
            kept = is_finite(points)
            self._not_finite += len(kept) - int(np.count_nonzero(kept))
        if withheld is not None:
            self._withheld += int(np.count_nonzero(kept & withheld))
            kept &= ~withheld
        cloud = PointCloud(points, cloud.attributes, self.schema.crs, metadata=self.schema.metadata)
        return cloud if kept.all() else cloud[kept]

    def _report(self) -> None:
        if self._bounds and not (self.points or self._withheld):
            crs = self.schema.crs
            system = f"the output's CRS, {crs_name(crs)!r}" if crs else "the scans' coordinates"
            raise ValueError(
                f"no point lies within the bounds {tuple(self._bounds)}, which are "
                f"(xmin, ymin, xmax, ymax) in {system}"
            )
        left_out = []
        if self._not_finite:
            points = counted(self._not_finite, "point")
            left_out.append(f"{points} left out, since LAS holds only finite coordinates")
        if self._withheld:
            points = counted(self._withheld, "withheld point")
            left_out.append(f"{points} left out, since 'withheld' is not among the attributes")
        for message in left_out:
            warnings.warn(message, stacklevel=users_stacklevel())
