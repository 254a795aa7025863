"""How each attribute of a cloud is reduced, as its meaning asks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.cloud import meaning_of
from voxlens.reduce import REDUCTIONS
from voxlens.runtime import one_of


def reductions_for(attributes: Mapping[str, np.ndarray], reduce: Any) -> dict[str, str]:
    """Each attribute's reduction, with the user's `reduce` overriding the defaults."""
    if reduce is not None and not isinstance(reduce, Mapping):
        raise TypeError(f"reduce is {reduce!r}; expected a dict such as {{'intensity': 'max'}}")
    chosen = {name: meaning_of(name, values).reduction for name, values in attributes.items()}
    for name, reduction in (reduce or {}).items():
        if name not in chosen:
            raise ValueError(f"reduce names {name!r}, but the attributes are {list(chosen)}")
        chosen[name] = one_of(reduction, f"reduce[{name!r}]", REDUCTIONS)
        if not is_numeric(attributes[name]) and reduction in ("sum", "mean"):
            raise TypeError(f"reduce[{name!r}] is {reduction!r}, but it does not hold numbers")
    return chosen


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biufc"


def finished(name: str, reduction: str, pooled: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Pooled values back in the attribute's own dtype. A sum that it cannot hold stays wide."""
    if reduction == "mean" and dtype.kind == "f" and name.lower() == "normals" and pooled.ndim == 2:
        if pooled.dtype == np.float16:  # whose squares underflow
            pooled = pooled.astype(np.float32)
        length = np.linalg.norm(pooled, axis=1, keepdims=True)
        pooled = np.divide(pooled, length, out=pooled.copy(), where=length > 0)
    if reduction == "mean" and dtype.kind in "biu":
        pooled = np.rint(pooled)
        if dtype.itemsize == 8:  # the greatest integers round up, out of range
            pooled = np.minimum(pooled, np.nextafter(float(np.iinfo(dtype).max), 0))
    narrowed = pooled.astype(dtype, copy=False)
    if reduction == "sum" and dtype.kind in "biu" and not np.array_equal(narrowed, pooled):
        return pooled
    return narrowed
