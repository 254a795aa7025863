"""The few rows of a cloud that decide a file's header, so that the rest can be streamed."""

from collections.abc import Iterator

import numpy as np

from voxlens.cloud import PointCloud, concatenated, schema_of
from voxlens.io._formats import FORMATS


def header_depends_on_values(schema: PointCloud, suffix: str, portable: bool) -> bool:
    """Whether a writer has to see a cloud's values, and not only its dtypes, to choose types."""
    format = FORMATS[suffix].name
    if format == "LAS":
        return True
    if portable and format in ("PLY", "PCD") and "colors" in schema:
        return True
    dtypes = [values.dtype for values in schema.attributes.values()]
    return format == "PLY" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes)


def deciding_rows(cloud: PointCloud, earlier: PointCloud | None = None) -> PointCloud:
    """A few rows from which every writer chooses the same header as from the whole cloud.

    `earlier` is the result for the chunks before this one.
    """
    if not len(cloud):
        return schema_of(cloud) if earlier is None else earlier
    rows = {0}
    for values in (cloud.points, *cloud.attributes.values()):
        if values.dtype.kind in "iuf":
            for column in values.reshape(len(cloud), -1).T:
                rows.update(_extreme_rows(np.ascontiguousarray(column)))
    found = cloud[sorted(rows)]
    return found if earlier is None else deciding_rows(concatenated([earlier, found]))


def _extreme_rows(column: np.ndarray) -> Iterator[int]:
    """The least and greatest value, and the first that each narrower type could not hold."""
    if column.dtype.kind == "f":
        is_nan = np.isnan(column)
        yield int(is_nan.argmax())
        if is_nan.any():
            column = np.where(is_nan, column[is_nan.argmin()], column)
        yield int((column != np.rint(column)).argmax())
    yield int(column.argmin())
    yield int(column.argmax())
    for narrower in (np.float32, np.float64):
        if not np.can_cast(column.dtype, narrower) or column.dtype.name in ("int64", "uint64"):
            with np.errstate(all="ignore"):
                yield int((column.astype(narrower).astype(column.dtype) != column).argmax())
