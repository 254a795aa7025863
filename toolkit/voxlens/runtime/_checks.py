"""Checks of arguments that several operations share."""

import math
import numbers
import operator
import os
import reprlib
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.runtime import kernels
from voxlens.runtime._array import MOST_ROWS, Array
from voxlens.runtime._call import Call
from voxlens.runtime._intake import describe


def whole_number(value: Any, name: str, least: int = 0, most: int = MOST_ROWS) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; expected an integer") from None
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}; expected {least} to {most}")
    return number


def checked_seed(seed: Any) -> int:
    return whole_number(seed, "seed", 0, 2**64 - 1)


def real_number(value: Any, name: str) -> float:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; expected a number")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def positive_number(value: Any, name: str) -> float:
    if not 0 < (number := real_number(value, name)) < math.inf:
        raise ValueError(f"{name} is {number}; expected a positive, finite number")
    return number


def non_negative_number(value: Any, name: str) -> float:
    if not 0 <= (number := real_number(value, name)) < math.inf:
        raise ValueError(f"{name} is {number}; expected a finite number, 0 or more")
    return number


def as_path(path: Any) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path is {reprlib.repr(path)}; expected a file name")
    return Path(os.fsdecode(path))


def finite_numbers(value: Any, name: str, *shapes: tuple[int, ...]) -> np.ndarray:
    """Read a small argument, of any kind of array and one of `shapes`, as float64 in NumPy."""
    # Describing an array takes longer than all the rest, and most poses need none of it.
    given = value if type(value) is np.ndarray and value.dtype == float else describe(value, name)
    if given.dtype.kind not in "iuf" or given.shape not in shapes:
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(
            f"{name} is {given.dtype}{list(given.shape)}; expected numbers of shape {expected}"
        )
    if not isinstance(given, np.ndarray):
        given = Call(given.device or "host", given).read(given)
    numbers = given.astype(np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} is {numbers.tolist()}; expected finite numbers")
    return numbers


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")
    return value


def fill_value(value: Any, dtype: np.dtype) -> Any:
    """Return `value` as a scalar of `dtype`. It may be rounded, but not otherwise changed."""
    if not isinstance(value, numbers.Number | np.bool_):
        raise TypeError(f"fill is {value!r}; expected a number")
    try:
        with np.errstate(all="ignore", over="raise"):
            converted = dtype.type(value.item() if isinstance(value, np.generic) else value)
        if dtype.kind in "fc" or converted == value:
            return converted
    except (ArithmeticError, ValueError, TypeError):
        pass
    raise ValueError(f"fill is {value!r}, which {dtype} cannot hold")


def reshaped(array: Array, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Array:
    """Return another view of an argument, which keeps its library and name."""
    view = array.view(shape, strides=strides)
    view.library, view.name = array.library, array.name
    return view


def describe_points(value: Any, name: str, *, batched: bool = False, dims: int = 0) -> Array:
    """Describe an array of 2-D or 3-D points. If `dims` is not 0, they must have that many axes."""
    points = describe(value, name)
    if points.dtype.kind not in "iuf":
        raise TypeError(f"{name} has dtype {points.dtype}; expected real coordinates")
    if points.shape == (0,) and not batched:
        points = reshaped(points, (0, dims or 3), None)
    allowed = (dims,) if dims else (3, 2)
    rank = 3 if batched else 2
    if len(points.shape) != rank or points.shape[-1] not in allowed:
        leading = "B, n" if batched else "n"
        expected = " or ".join(f"({leading}, {d})" for d in allowed)
        raise ValueError(f"{name} has shape {points.shape}; expected {expected}")
    if batched:
        whole_number(points.shape[0] * points.shape[1], f"the number of points in {name}")
    return points


def coordinate_dtype(*points: Array) -> np.dtype:
    """Return float32 if all the arrays are floats of at most 32 bits, and otherwise float64."""
    narrow = all(p.dtype.kind == "f" and p.dtype.itemsize <= 4 for p in points)
    return np.dtype(np.float32 if narrow else np.float64)


def describe_rows(value: Any, name: str, count: int, of: str) -> Array:
    """Describe an array that must have `count` rows, one for each `of`, such as "point"."""
    array = describe(value, name)
    if array.shape[:1] != (count,):
        raise ValueError(
            f"{name} has shape {array.shape}; expected {count} rows, one for each {of}"
        )
    return array


def describe_integers(value: Any, name: str) -> Array:
    array = describe(value, name)
    if array.size == 0 and isinstance(value, list | tuple):
        array.dtype = np.dtype(np.int64)  # NumPy takes an empty list for floats
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}; expected integers")
    return array


def take_indices(call: Call, indices: Array) -> Array:
    """Take indices as int32 or int64.

    A uint64 that is too large for int64 reads as negative, and is later refused for that.
    """
    if indices.dtype.itemsize == 8 or indices.dtype == np.int32:
        return call.take(indices)
    return call.take(indices, np.int64 if indices.dtype == np.uint32 else np.int32)


def checked_indices(
    call: Call, indices: Array, name: str, rows: int, limit: str, least: int = 0
) -> tuple[Array, tuple[int, int]]:
    """Check that the indices lie in `[least, rows)`. Return them on the device, and their range.

    The range is half-open. `limit` ends the error message. A CUDA graph cannot raise an error, so
    there the indices that are out of range become -1.
    """
    indices = take_indices(call, indices)
    if indices.size == 0:
        return indices, (0, 0)
    if call.capturing:
        within = call.empty(indices.shape, np.int32)
        call.run(kernels.indices_within, indices, indices.size, rows, within)
        return within, (0, rows)
    low, high = call.run(kernels.integer_range, indices, indices.size)
    if low < (0 if indices.dtype.kind == "u" else least) or high >= rows:
        position, value = first_outside(call, indices, least, rows - 1)
        raise IndexError(f"{name}[{position}] is {value}, but {limit}")
    return indices, (max(low, 0), high + 1)


def first_outside(call: Call, integers: Array, least: int, most: int) -> tuple[str, int]:
    """Return the position, as text, and the value of the first integer that is out of range."""
    values = call.read(integers)
    position = np.unravel_index(np.argmax((values < least) | (values > most)), values.shape)
    return ", ".join(map(str, position)), int(values[position])


def take_as(call: Call, array: Array, dtype: np.dtype, whose: str, name: str = "") -> Array:
    """Take an argument in `dtype`. Floats may be rounded, but integers must fit.

    `whose` says in an error where the dtype comes from, such as "dst is".
    """
    if array.dtype == dtype:
        return call.take(array)
    name = name or array.name
    if array.size == 0:
        return call.empty(array.shape, dtype)
    ranks = {"b": 0, "u": 0, "i": 0, "f": 1, "c": 2}
    if ranks[array.dtype.kind] > ranks[dtype.kind]:
        raise TypeError(f"{name} has dtype {array.dtype}, but {whose} {dtype}")
    taken = array
    if dtype.kind in "biu" and not np.can_cast(array.dtype, dtype):
        taken = call.take(array)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = call.run(kernels.integer_range, taken, taken.size)
        if low < (0 if array.dtype.kind == "u" else least) or high > most:
            position, value = first_outside(call, taken, least, most)
            raise ValueError(f"{name}[{position}] is {value}, but {whose} {dtype}")
    return call.take(taken, dtype)
