"""How an attribute's values in a voxel become one, whether they come at once or in pieces."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Meaning, PointCloud, is_missing, meaning_of, no_data_of, spellings
from voxlens.reduce import REDUCTIONS, result_dtype
from voxlens.runtime import one_of
from voxlens.voxels._digits import as_digits, mean_of_digits
from voxlens.voxels._grid import SELECTIONS

KEEPS = ("centroid", *SELECTIONS)
# Unit vectors whose mean is shorter than this have cancelled, and it points nowhere in particular.
_SHORTEST_DIRECTION = 0.5


class Reduction(NamedTuple):
    """`how` is one of `index_reduce`'s reductions, and `dtype` is the attribute's."""

    how: str
    dtype: np.dtype
    is_direction: bool = False
    may_be_missing: bool = False
    no_data: np.ndarray | None = None

    @property
    def is_integer_mean(self) -> bool:
        """From integer sums, which need no doubles and lose no digits of a timestamp."""
        return self.how == "mean" and self.dtype.kind in "biu"

    def missing(self, values: np.ndarray) -> np.ndarray | None:
        """A mask of the values that take no part, or None if all do."""
        if not self.may_be_missing or not (mask := is_missing(values, self.no_data)).any():
            return None
        return mask | mask.any(axis=1, keepdims=True) if self.is_direction else mask

    def terms(self, values: np.ndarray) -> np.ndarray:
        """What is pooled in place of the values."""
        return as_digits(values) if self.is_integer_mean and self.dtype.itemsize == 8 else values

    def mean(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """From sums of `terms`. Integers are rounded half to even."""
        if self.is_integer_mean and self.dtype.itemsize >= 4 and counts.max(initial=0) > 2**31:
            raise ValueError(
                f"a voxel has {counts.max():,} points, and the sums for a mean of {self.dtype} "
                "hold 2^31. Use smaller voxels, or give that attribute as floats"
            )
        counts = np.maximum(counts, 1).reshape(*counts.shape, *[1] * (sums.ndim - counts.ndim))
        if self.is_integer_mean and self.dtype.itemsize == 8:
            return mean_of_digits(sums, counts[..., 0].astype(np.int64), self.dtype)
        return np.rint(sums / counts) if self.is_integer_mean else sums / counts

    def finished(
        self, pooled: np.ndarray, empty: np.ndarray | None, firsts: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Back in the attribute's own dtype. An integer sum that it cannot hold stays wide.

        `empty` marks where every value was missing. `firsts` gives each voxel's first direction.
        """
        if self.is_direction:
            pooled, length = unit_vectors(pooled)
            if (cancelled := length < _SHORTEST_DIRECTION).any():
                pooled[cancelled] = firsts()[cancelled]
        if not is_numeric(pooled):
            return pooled
        if empty is not None:
            pooled = np.where(empty, np.zeros((), pooled.dtype), pooled)
        result = pooled.astype(self.dtype, copy=False)
        if self.how == "sum" and self.dtype.kind in "biu" and not np.array_equal(result, pooled):
            result = pooled
        if empty is not None:
            fill = np.nan if self.no_data is None else self.no_data
            np.copyto(result, fill, "unsafe", where=empty)
        return result


def unit_vectors(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And the lengths that they had. A zero vector stays."""
    vectors = vectors.astype(np.result_type(vectors, np.float32))  # float16's squares underflow
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, length, out=vectors, where=length > 0), length[:, 0]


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
    chosen = {spellings(name, cloud.attributes)[0]: how for name, how in reduce.items()} | {
        **reduce
    }
    return {name: reduction_for(cloud, name, chosen.get(name)) for name in cloud.attributes}


def reduction_for(cloud: PointCloud, name: str, how: str | None = None) -> Reduction:
    values, no_data = cloud[name], no_data_of(cloud, name)
    meaning, kind = meaning_of(name, values), values.dtype.kind
    how = how or meaning.reduction
    if not is_numeric(values) and how in ("sum", "mean"):
        raise TypeError(f"reduce[{name!r}] is {how!r}, but it does not hold numbers")
    result_dtype(values.dtype, how)  # refuses to order complex numbers
    is_direction = meaning is Meaning.DIRECTION and (how, kind, values.ndim) == ("mean", "f", 2)
    # The first point's value is taken as it is, or the parts of a whole would come from several.
    may_be_missing = how != "first" and (kind in "fc" or no_data is not None)
    return Reduction(how, values.dtype, is_direction, may_be_missing, no_data)


def pool_any(pool: Callable[..., np.ndarray], values: np.ndarray, how: str) -> np.ndarray:
    """`pool(values, reduce=how)`, also for text and dates: kernels get their ranks."""
    if is_numeric(values):
        return pool(values, reduce=how)
    distinct, ranks = np.unique(values, return_inverse=True)
    return distinct[pool(ranks.reshape(values.shape), reduce=how)]


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biufc"
