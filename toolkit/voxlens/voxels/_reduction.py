"""How an attribute's values in a voxel become one, whether they come at once or in pieces."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Meaning, PointCloud, meaning_of
from voxlens.reduce import REDUCTIONS, result_dtype
from voxlens.runtime import one_of
from voxlens.voxels._digits import as_digits, mean_of_digits
from voxlens.voxels._grid import SELECTIONS

KEEPS = ("centroid", *SELECTIONS)


class Reduction(NamedTuple):
    """`how` is one of `index_reduce`'s reductions, and `dtype` is the attribute's."""

    how: str
    dtype: np.dtype
    is_direction: bool = False

    @property
    def is_integer_mean(self) -> bool:
        """From integer sums, which need no doubles and lose no digits of a timestamp."""
        return self.how == "mean" and self.dtype.kind in "biu"

    def terms(self, values: np.ndarray) -> np.ndarray:
        """What is pooled in place of the values."""
        return as_digits(values) if self.is_integer_mean and self.dtype.itemsize == 8 else values

    def mean(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """From sums of `terms`. Integers are rounded half to even."""
        counts = counts.reshape(*counts.shape, *[1] * (sums.ndim - counts.ndim))
        if self.is_integer_mean and self.dtype.itemsize == 8:
            return mean_of_digits(sums, counts[..., 0].astype(np.int64), self.dtype)
        return np.rint(sums / counts) if self.is_integer_mean else sums / counts

    def finished(self, pooled: np.ndarray) -> np.ndarray:
        """Back in the attribute's own dtype. An integer sum that it cannot hold stays wide."""
        if self.is_direction:
            # The squares of float16 underflow.
            pooled = pooled.astype(np.result_type(pooled, np.float32))
            length = np.linalg.norm(pooled, axis=1, keepdims=True)
            np.divide(pooled, length, out=pooled, where=length > 0)
        narrowed = pooled.astype(self.dtype, copy=False) if is_numeric(pooled) else pooled
        is_integer_sum = self.how == "sum" and self.dtype.kind in "biu"
        return pooled if is_integer_sum and not np.array_equal(narrowed, pooled) else narrowed


def checked_reduce(keep: Any, reduce: Any) -> dict[str, str]:
    """What can be checked of the two arguments before any point is seen."""
    if reduce is not None and not isinstance(reduce, Mapping):
        raise TypeError(f"reduce is {reduce!r}; expected a dict such as {{'intensity': 'max'}}")
    if one_of(keep, "keep", KEEPS) != "centroid" and reduce:
        raise ValueError(f"reduce is given, but keep={keep!r} keeps whole points as they are")
    return {key: one_of(how, f"reduce[{key!r}]", REDUCTIONS) for key, how in (reduce or {}).items()}


def reductions_for(cloud: PointCloud, reduce: Mapping[str, str]) -> dict[str, Reduction]:
    """Each attribute's, as its meaning asks unless the user's `reduce` names another."""
    if unknown := [name for name in reduce if name not in cloud]:
        raise ValueError(
            f"reduce names {unknown[0]!r}, but the attributes are {list(cloud.attributes)}"
        )
    reductions = {}
    for name, values in cloud.attributes.items():
        meaning = meaning_of(name, values)
        how = reduce.get(name, meaning.reduction)
        if not is_numeric(values) and how in ("sum", "mean"):
            raise TypeError(f"reduce[{name!r}] is {how!r}, but it does not hold numbers")
        result_dtype(values.dtype, how)  # refuses to order complex numbers
        averages_vectors = how == "mean" and values.dtype.kind == "f" and values.ndim == 2
        is_direction = meaning is Meaning.DIRECTION and averages_vectors
        reductions[name] = Reduction(how, values.dtype, is_direction)
    return reductions


def pool_any(pool: Callable[..., np.ndarray], values: np.ndarray, how: str) -> np.ndarray:
    """`pool(values, reduce=how)`, also for text and dates: kernels get their ranks."""
    if is_numeric(values):
        return pool(values, reduce=how)
    distinct, ranks = np.unique(values, return_inverse=True)
    return distinct[pool(ranks.reshape(values.shape), reduce=how)]


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biufc"
