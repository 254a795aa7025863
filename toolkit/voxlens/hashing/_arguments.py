"""A user's keys, values, rows and masks, checked against a table, and the results that go back."""

import math
from typing import Any

import numpy as np

from voxlens.hashing._store import Store
from voxlens.runtime import (
    Array,
    Call,
    describe,
    describe_integers,
    describe_rows,
    reshaped,
    take_as,
    take_indices,
)


class ReservedResult:
    """An array with a result for each key, for a call that changes a table.

    If the result must be copied to another device, the copy is allocated in advance. Otherwise a
    `MemoryError` could be raised after the table had already changed.
    """

    __slots__ = ("_call", "_copy", "array")

    def __init__(self, call: Call, keys: Array, dtype: Any) -> None:
        self._call, self._copy = call, None
        self.array = call.result(keys.shape[:1], dtype)
        if not call.library.holds(self.array):
            self._copy = call.library.allocate(self.array.shape, dtype, call.device)

    def give(self) -> Any:
        out = self.array if self._copy is None else self._call.write(self._copy, self.array)
        return self._call.library.wrap(out)


def describe_keys(keys: Any, store: Store) -> Array:
    return _as_elements(describe_integers(keys, "keys"), store.keys, None)


def describe_key(key: Any, store: Store) -> Array:
    """Describe one key as a batch of one."""
    given = describe_integers(key, "key")
    if given.size != store.keys.columns:
        raise ValueError(f"key has shape {given.shape}; expected {store.keys.shape[1:]}")
    strides = (0, *given.strides) if given.strides else None
    return reshaped(given, (1, *given.shape), strides)


def describe_values(values: Any, store: Store, count: int, several: bool) -> list[Array]:
    """Describe the values for `count` keys, as one array for each of the table's value arrays.

    `several` says whether the table was made with a sequence of value dtypes.
    """
    wanted = len(store.values)
    listed = isinstance(values, list | tuple)
    if wanted == 1:
        # Open3D takes its one array bare or in a list, however the table was made.
        wrapped = listed and len(values) == 1 and (several or _is_batch(values[0], store, count))
        only = describe(values[0] if wrapped else values, "values")
        return [_as_elements(only, store.values[0], count)]
    if not listed or len(values) != wanted:
        given = f"{len(values)} arrays" if listed else "one array"
        raise ValueError(f"values is {given}, but the table has {wanted} value arrays")
    return [
        _as_elements(describe(array, f"values[{i}]"), stored, count)
        for i, (array, stored) in enumerate(zip(values, store.values, strict=True))
    ]


def _is_batch(value: Any, store: Store, count: int) -> bool:
    shape = tuple(getattr(value, "shape", ()))
    return shape[:1] == (count,) and math.prod(shape) == count * store.values[0].columns


def describe_broadcast(values: Any, stored: Array, count: int) -> Array:
    """Describe the values for `count` keys, or a single value or number that they all get."""
    given, element = describe(values, "values"), stored.shape[1:]
    if given.shape in ((), element) and not (given.shape == (count,) and stored.columns == 1):
        return given
    return _as_elements(given, stored, count)


def _as_elements(array: Array, stored: Array, count: int | None) -> Array:
    """Check that `array` has rows like those of `stored`: `count` of them, unless that is None."""
    element, shape = stored.shape[1:], array.shape
    fits = shape == (0,) or (shape and (shape[1:] == element or _is_alike(shape[1:], element)))
    if not fits or count not in (None, shape[0]):
        expected = ", ".join(map(str, ("n" if count is None else count, *element)))
        raise ValueError(f"{array.name} has shape {shape}; expected ({expected})")
    return array


def _is_alike(given: tuple[int, ...], element: tuple[int, ...]) -> bool:
    """Whether a row of shape `given` can stand for an element.

    Open3D takes any shape of the right size. So does voxlens, unless it may be a transposition.
    """
    ours, theirs = ([length for length in shape if length != 1] for shape in (element, given))
    flat = min(len(ours), len(theirs)) == 1
    return ours == theirs or (flat and math.prod(ours) == math.prod(theirs))


def take_elements(call: Call, array: Array, stored: Array, role: str) -> Array:
    taken = take_as(call, array, stored.dtype, f"the table's {role} are")
    return taken.view((len(array), *stored.shape[1:]))


def take_broadcast(call: Call, array: Array, stored: Array, count: int) -> Array:
    if array.size == count * stored.columns and array.shape[:1] == (count,):
        return take_elements(call, array, stored, "values")
    one = take_as(call, array, stored.dtype, "the table's values are")
    shape = (count, *stored.shape[1:])
    strides = (0, *one.byte_strides) if one.shape else (0,) * len(shape)
    return call.take(one.view(shape, strides=strides))


def describe_selection(rows: Any, mask: Any) -> list[Array]:
    given = describe_integers(rows, "rows")
    if len(given.shape) != 1:
        raise ValueError(f"rows has shape {given.shape}; expected one dimension")
    return [given] if mask is None else [given, describe_mask(mask, len(given), "of rows")]


def describe_mask(mask: Any, count: int, of: str) -> Array:
    given = describe_rows(mask, "mask", count, of)
    if len(given.shape) != 1:
        raise ValueError(f"mask has shape {given.shape}; expected one dimension")
    if given.size == 0:
        given.dtype = np.dtype(bool)
    if given.dtype != bool:
        raise TypeError(f"mask has dtype {given.dtype}; expected bool")
    return given


def take_selection(
    call: Call, store: Store, rows: Array, mask: Array | None = None
) -> tuple[Array, Array | None]:
    """Return the rows whose mask is true, and their positions in `rows` (None without a mask).

    Raises:
        IndexError: one of those rows is not in use.
    """
    chosen, positions = take_indices(call, rows), None
    if mask is not None:
        positions = call.positions(call.take(mask))
        chosen = call.gather(chosen, positions)
    if len(chosen) and not store.all_in_use(call, chosen):
        numbers = call.read(chosen)
        at = int(np.argmin(np.isin(numbers, call.read(store.active_rows(call)))))
        position = at if positions is None else call.read(positions)[at]
        raise IndexError(f"rows[{position}] is {numbers[at]}, which is not a row in use")
    return chosen, positions
