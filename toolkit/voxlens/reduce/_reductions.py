"""The reductions' names, and the dtypes that they give."""

import re
from fractions import Fraction
from typing import Any

import numpy as np

from voxlens.runtime import one_of

# These can be computed a chunk at a time, as a stream of points needs.
REDUCTIONS = ("sum", "mean", "min", "max", "first", "mode")
_STATISTICS = ("count", "std", "median", "argmin", "argmax")


def checked_reduction(reduce: Any) -> str:
    if isinstance(reduce, str) and (share := quantile_of(reduce)) is not None:
        if share > 1:
            raise ValueError(f"reduce is {reduce!r}; expected a percentile from 'p0' to 'p100'")
        return reduce
    return one_of(reduce, "reduce", (*REDUCTIONS, *_STATISTICS, "p95"))


def quantile_of(reduction: str) -> Fraction | None:
    if reduction == "median":
        return Fraction(1, 2)
    is_percentile = reduction[:1] == "p" and re.fullmatch(r"p\d{1,3}(\.\d{1,6})?", reduction, re.A)
    return Fraction(reduction[1:]) / 100 if is_percentile else None


def result_dtype(dtype: np.dtype, reduction: str) -> np.dtype:
    if dtype.kind == "c" and reduction not in ("sum", "mean", "first", "count"):
        raise TypeError(f"reduce={reduction!r} needs ordered values, but they are {dtype}")
    if reduction in ("count", "argmin", "argmax"):
        return np.dtype(np.int64 if reduction == "count" else np.int32)
    if dtype.kind in "biu" and reduction not in ("min", "max", "first", "mode"):
        return np.dtype(np.int64 if reduction == "sum" else np.float64)
    return dtype


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest dtype that holds `dtype` and has kernels."""
    if dtype.itemsize < 4:
        return np.dtype(np.float32 if dtype.kind == "f" else np.int32)
    return np.dtype(np.int64) if dtype == np.uint32 else dtype
