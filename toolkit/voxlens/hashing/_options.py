"""What a table is made with: its options, and the dtypes and shapes of its entries."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime import numpy_dtype, one_of, real_number, whole_number
from voxlens.runtime.kernels import SLAB_ENTRIES, HashKind, Layout

LAYOUTS = tuple(layout.name.lower() for layout in Layout)
HASHES = tuple(kind.name.lower() for kind in HashKind)

MOST_KEY_COLUMNS = 8
MOST_VALUE_ARRAYS = 16
_MOST_BUCKETS = 2**32
_LONG_DOUBLES = "gG"  # NumPy's codes for the real and the complex one
_LOAD_FACTORS = {"linear": (0.5, 0.95), "slab": (0.75, 8.0)}  # the default, and the greatest


class Options(NamedTuple):
    """The keywords of a table's constructor that decide how its buckets work."""

    layout: str
    hash: str
    max_load_factor: float
    auto_rehash: bool

    @classmethod
    def checked(cls, layout: Any, hash: Any, max_load_factor: Any, auto_rehash: Any) -> "Options":
        load, most = _LOAD_FACTORS[one_of(layout, "layout", LAYOUTS)]
        if max_load_factor is not None:
            load = real_number(max_load_factor, "max_load_factor")
            if not 0 < load <= most:
                raise ValueError(
                    f"max_load_factor is {load}; the {layout} layout takes above 0, up to {most}"
                )
        return cls(layout, one_of(hash, "hash", HASHES), load, bool(auto_rehash))

    @property
    def entries_per_bucket(self) -> int:
        return SLAB_ENTRIES if self.layout == "slab" else 1

    def bucket_count(self, capacity: int) -> int:
        """The least power of two that holds `capacity` keys within the load factor."""
        buckets = 1
        while capacity > buckets * self.entries_per_bucket * self.max_load_factor:
            buckets *= 2
            if buckets > _MOST_BUCKETS:
                raise MemoryError(
                    f"{capacity} keys at max_load_factor {self.max_load_factor} need over "
                    "2^32 buckets, the most that a table has"
                )
        return buckets


DEFAULT_OPTIONS = Options.checked("linear", "default", max_load_factor=None, auto_rehash=True)


class Element(NamedTuple):
    """The dtype and shape of one key, or of one value."""

    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def checked(cls, dtype: Any, shape: Any, role: str) -> "Element":
        try:
            known = None if dtype is None else numpy_dtype(dtype)
        except (TypeError, ValueError):
            known = None
        if known is None or known.kind not in "biufc" or known.char in _LONG_DOUBLES:
            raise TypeError(f"{role}_dtype is {dtype!r}; expected a numeric dtype")
        lengths = shape if isinstance(shape, Iterable) else (shape,)
        return cls(known, tuple(whole_number(n, f"{role}_element_shape", 1) for n in lengths))

    @classmethod
    def checked_key(cls, dtype: Any, shape: Any, hash: str) -> "Element":
        key = cls.checked(dtype, shape, "key")
        if key.dtype.kind != "i" or key.dtype.itemsize == 1:
            raise TypeError(f"key_dtype is {key.dtype}; expected int16, int32 or int64")
        check_key_columns(math.prod(key.shape), hash, f"key_element_shape is {key.shape}")
        return key


def check_key_columns(columns: int, hash: str, given: str) -> None:
    """`given` begins the error's message, and says where the number of columns came from."""
    if not 1 <= columns <= MOST_KEY_COLUMNS:
        raise ValueError(f"{given}; a key has 1 to {MOST_KEY_COLUMNS} columns")
    if hash == "spatial" and columns > 3:
        raise ValueError(f"{given}; hash 'spatial' takes keys of up to 3 columns")
