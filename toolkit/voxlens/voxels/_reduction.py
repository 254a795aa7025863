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
    """How one attribute is reduced.

    Attributes:
        how: one of the reductions of `index_reduce`.
        dtype: the attribute's.
        is_direction: whether the values are unit vectors, whose mean is scaled back to length 1.
        may_be_missing: whether NaN and `no_data` are left out.
        no_data: the value by which a LAS file marks this attribute as missing.
    """

    how: str
    dtype: np.dtype
    is_direction: bool = False
    may_be_missing: bool = False
    no_data: np.ndarray | None = None

    @property
    def is_integer_mean(self) -> bool:
        """Such a mean is taken from integer sums, which need no float64 and lose no digits."""
        return self.how == "mean" and self.dtype.kind in "biu"

    def missing(self, values: np.ndarray) -> np.ndarray | None:
        """A mask of the values that take no part, or None if all do."""
        if not self.may_be_missing or not (mask := is_missing(values, self.no_data)).any():
            return None
        return mask | mask.any(axis=1, keepdims=True) if self.is_direction else mask

    def terms(self, values: np.ndarray) -> np.ndarray:
        """The numbers to pool: the values, or their digits if a sum could overflow 64 bits."""
        return as_digits(values) if self.is_integer_mean and self.dtype.itemsize == 8 else values

    def mean(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The means, given the sums of `terms`. Means of integers are rounded half to even."""
        if self.is_integer_mean and self.dtype.itemsize >= 4 and counts.max(initial=0) > 2**31:
            raise ValueError(
                f"a voxel has {counts.max():,} points, and the sums for a mean of {self.dtype} "
                "hold 2^31. Use smaller voxels, or give that attribute as floats"
            )
        counts = np.expand_dims(np.maximum(counts, 1), tuple(range(counts.ndim, sums.ndim)))
        if self.is_integer_mean and self.dtype.itemsize == 8:
            return mean_of_digits(sums, counts[..., 0].astype(np.int64), self.dtype)
        return np.rint(sums / counts) if self.is_integer_mean else sums / counts

    def finished(
        self, pooled: np.ndarray, all_missing: np.ndarray | None, firsts: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Convert pooled values to the attribute's dtype. An integer sum that overflows stays wide.

        Args:
            all_missing: marks where every value was missing. The result is missing there too.
            firsts: returns each voxel's first direction, which replaces a mean that cancelled out.
        """
        if self.is_direction:
            pooled, length = unit_vectors(pooled)
            if (cancelled := length < _SHORTEST_DIRECTION).any():
                pooled[cancelled] = firsts()[cancelled]
        if not is_numeric(pooled):
            return pooled
        if all_missing is not None:
            pooled = np.where(all_missing, np.zeros((), pooled.dtype), pooled)
        result = pooled.astype(self.dtype, copy=False)
        if self.how == "sum" and self.dtype.kind in "biu" and not np.array_equal(result, pooled):
            result = pooled
        if all_missing is not None:
            fill = np.nan if self.no_data is None else self.no_data
            np.copyto(result, fill, "unsafe", where=all_missing)
        return result


def unit_vectors(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors scaled to length 1, and their former lengths. Zero vectors stay zero."""
    vectors = vectors.astype(np.result_type(vectors, np.float32))  # float16's squares underflow
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, length, out=vectors, where=length > 0), length[:, 0]


def checked_reduce(keep: Any, reduce: Any) -> dict[str, str]:
    """Check `keep` and `reduce` as far as that is possible without a cloud, and return `reduce`."""
    if reduce is not None and not isinstance(reduce, Mapping):
        raise TypeError(f"reduce is {reduce!r}; expected a dict such as {{'intensity': 'max'}}")
    if one_of(keep, "keep", KEEPS) != "centroid" and reduce:
        raise ValueError(f"reduce is given, but keep={keep!r} keeps whole points as they are")
    return {key: one_of(how, f"reduce[{key!r}]", REDUCTIONS) for key, how in (reduce or {}).items()}


def reductions_for(cloud: PointCloud, reduce: Mapping[str, str]) -> dict[str, Reduction]:
    """Each attribute's reduction: the one that `reduce` names, or else that of its meaning."""
    if unknown := [name for name in reduce if name not in cloud]:
        raise ValueError(
            f"reduce names {unknown[0]!r}, but the attributes are {list(cloud.attributes)}"
        )
    # `reduce` may spell a name in another way than the cloud does. An exact spelling wins.
    chosen = {spellings(name, cloud.attributes)[0]: how for name, how in reduce.items()}
    chosen.update(reduce)
    return {name: reduction_for(cloud, name, chosen.get(name)) for name in cloud.attributes}


def reduction_for(cloud: PointCloud, name: str, how: str | None = None) -> Reduction:
    values, no_data = cloud[name], no_data_of(cloud, name)
    meaning, kind = meaning_of(name, values), values.dtype.kind
    how = how or meaning.reduction
    if not is_numeric(values) and how in ("sum", "mean"):
        raise TypeError(f"reduce[{name!r}] is {how!r}, but it does not hold numbers")
    result_dtype(values.dtype, how)  # refuses to order complex numbers
    is_direction = meaning is Meaning.DIRECTION and (how, kind, values.ndim) == ("mean", "f", 2)
    # "first" takes the first point's value even if it is missing. Otherwise fields that belong
    # together, such as those of a pulse, could come from different points.
    may_be_missing = how != "first" and (kind in "fc" or no_data is not None)
    return Reduction(how, values.dtype, is_direction, may_be_missing, no_data)


def pool_any(pool: Callable[..., np.ndarray], values: np.ndarray, how: str) -> np.ndarray:
    """`pool(values, reduce=how)` for any dtype. Text and dates are pooled as their sorted ranks."""
    if is_numeric(values):
        return pool(values, reduce=how)
    distinct, ranks = np.unique(values, return_inverse=True)
    return distinct[pool(ranks.reshape(values.shape), reduce=how)]


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biufc"
