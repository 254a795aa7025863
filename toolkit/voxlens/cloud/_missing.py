"""Values that stand for no data, and points that are withheld."""

import warnings
from collections.abc import Callable

import numpy as np

from voxlens.cloud._cloud import PointCloud
from voxlens.cloud._names import spellings
from voxlens.runtime import users_stacklevel


def no_data_of(cloud: PointCloud, name: str) -> np.ndarray | None:
    """The row that the cloud's LAS file declared to mean no data, in the attribute's dtype."""
    described, values = cloud.metadata.get("extra_dimensions", {}), cloud[name]
    dimensions: list[dict] = next((described[each] for each in spellings(name, described)), [])
    if values.dtype.kind not in "iuf" or not dimensions:
        return None
    if any(dimension.get("no_data") is None for dimension in dimensions):
        return None
    with np.errstate(all="ignore"):
        declared = np.concatenate([_as_read(dimension) for dimension in dimensions])
        row = declared.astype(values.dtype)
    if row.size != np.prod(values.shape[1:]) or (row.dtype.kind != "f" and (row != declared).any()):
        return None  # the attribute has been replaced by one that cannot hold it
    return row.reshape(values.shape[1:])


def _as_read(dimension: dict) -> np.ndarray:
    """A dimension's no-data value after its scale and offset, as the reader gives it."""
    stored = np.ravel(dimension["no_data"]).astype(dimension["dtype"])
    if dimension.get("scales") is None:
        return stored
    return stored * np.array(dimension["scales"]) + np.array(dimension["offsets"])


def is_missing(values: np.ndarray, no_data: np.ndarray | None = None) -> np.ndarray:
    """A mask of the values that are NaN, or equal to `no_data`, which comes from `no_data_of`."""
    missing = np.isnan(values) if values.dtype.kind in "fc" else np.zeros(values.shape, bool)
    return missing if no_data is None else missing | (values == no_data)


def is_withheld(cloud: PointCloud) -> np.ndarray:
    """A mask of the points that LAS defines as deleted."""
    flags = cloud["withheld"] if "withheld" in cloud else np.empty((0, 0))
    if flags.shape[1:] not in ((), (1,)) or flags.dtype.kind not in "biuf":
        return np.zeros(len(cloud), bool)
    return flags.reshape(len(cloud)) > 0


def without_withheld(cloud: PointCloud) -> PointCloud:
    """The cloud without its withheld points. It is copied only if it has any."""
    withheld = is_withheld(cloud)
    return cloud[~withheld] if withheld.any() else cloud


def warn_of_withheld(count: int, warn: Callable[..., None] = warnings.warn) -> None:
    if count:
        points = "1 withheld point is" if count == 1 else f"{count:,} withheld points are"
        warn(f'{points} left out; del cloud["withheld"] keeps them', stacklevel=users_stacklevel())
