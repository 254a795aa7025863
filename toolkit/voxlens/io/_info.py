"""Describes a file without keeping its points in memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxlens.cloud import Bounds, is_finite
from voxlens.io._reading import clouds_of, column_names, opened, warn_of
from voxlens.runtime import as_path, opaque_to_pytorch

_CHUNK_SIZE = 1_000_000


@dataclass(frozen=True)
class FileInfo:
    """What `info` found.

    Attributes:
        count: the rows, finite or not.
        bounds: `(xmin, ymin, xmax, ymax)` of the finite points, or None if there are none.
        z_range: their least and greatest z, or None.
        crs: as WKT, or None.
        attributes: the dtype of each, by name. That of `colors` has the shape (3,).
    """

    count: int
    bounds: Bounds | None
    z_range: tuple[float, float] | None
    crs: str | None
    attributes: dict[str, np.dtype]


@opaque_to_pytorch
def info(path: str | os.PathLike, *, columns: Sequence[str] | None = None) -> FileInfo:
    """A file's count, bounds, CRS and attributes.

    Of LAS and LAZ only the header is read. Other formats are streamed, for their bounds.

    Args:
        path: as in `read`. So is `columns`.

    Returns:
        a `FileInfo`.

    Raises:
        ValueError: as in `read`, for the part that it reads.

    >>> vx.write("scan.laz", [[0, 10, 5], [4, 12, 6]])
    >>> vx.info("scan.laz").count, tuple(vx.info("scan.laz").bounds)
    (2, (0.0, 10.0, 4.0, 12.0))
    """
    path = as_path(path)
    with opened(path, column_names(columns)) as (source, contents):
        attributes = {t.name: np.dtype((t.dtype, t.shape)) for t in contents.targets[1:]}
        corners = contents.corners
        if corners is None:
            chunks = (chunk.points for chunk in clouds_of(contents, _CHUNK_SIZE))
            finite = (points[is_finite(points)] for points in chunks)
            corners = np.array([end for p in finite if len(p) for end in (p.min(0), p.max(0))])
            warn_of(path, source)
    heights = corners[:, 2].tolist() if corners.shape[1:] == (3,) else []
    z_range = (min(heights), max(heights)) if heights else None
    return FileInfo(contents.count, Bounds.of(corners), z_range, contents.crs, attributes)
