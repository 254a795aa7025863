"""`HashMap`: the methods that deal with values. `_table.py` has the rest."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from voxlens.hashing._accumulation import accumulation
from voxlens.hashing._arguments import (
    ReservedResult,
    describe_broadcast,
    describe_keys,
    describe_selection,
    describe_values,
    take_broadcast,
    take_elements,
    take_selection,
)
from voxlens.hashing._insertion import insert
from voxlens.hashing._options import MOST_VALUE_ARRAYS, Element, Options
from voxlens.hashing._table import Table
from voxlens.runtime import Array, kernels, one_of, opaque_to_pytorch, whole_number


@opaque_to_pytorch
class HashMap(Table):
    """A batched, parallel hash table, in place of `open3d.core.HashMap`.

    Entries live in rows of the key and value arrays. New keys take rows 0, 1, 2, ... in order of
    first appearance, on every device. A row never changes while its key is present, and erased rows
    are reused, lowest first. A table pickles, and `key in table` looks for one key.

    Methods take n `keys` at once, as integers of shape (n, columns), and give (n,) int32 rows and
    (n,) bool masks. Keys and values are converted to the table's dtypes: floats for integers are a
    `TypeError`, and integers that do not fit a `ValueError`. So is an insert whose keys [collide
    too often](hash-tables.md#limits), and any change to a grid's or a map's table.

    Args:
        init_capacity: the table grows past this as needed.
        key_dtype: int16, int32 or int64, as NumPy, Open3D or PyTorch spells it.
        key_element_shape: of 1 to 8 columns, written `3`, `(3,)` or `[3]`.
        value_dtype: any numeric dtype, or a sequence of up to 16 (Open3D's `value_dtypes`).
        value_element_shape: a shape, or one for each dtype (Open3D's `value_element_shapes`).
        device: where the table lives.
        layout: `"linear"` probing, or chains of `"slab"`s.
        hash: `"default"`, `"open3d"` or `"spatial"`.
        max_load_factor: by default 0.5, at most 0.95; for slabs 0.75, at most 8.
        auto_rehash: False keeps tombstones until `rehash()`, growth or the last empty slot.
        array_type: what methods that take no array return. By default Open3D's or PyTorch's where
            `key_dtype` is theirs, dpnp's where `device` is dpctl's, else NumPy's.

    >>> table = vx.HashMap(10, np.int32, 3, np.float32, 1)
    >>> table.insert([[1, 2, 3], [4, 5, 6], [1, 2, 3]], [0.5, 1.5, 9.0])
    (array([0, 1, 0], dtype=int32), array([ True,  True, False]))
    >>> table.items(*table.find([[4, 5, 6], [7, 7, 7]]))
    (array([[4, 5, 6]], dtype=int32), array([[1.5]], dtype=float32))
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move
    _has_values = True

    def __init__(
        self,
        init_capacity: int,
        key_dtype: Any,
        key_element_shape: Any,
        value_dtype: Any = None,
        value_element_shape: Any = None,
        device: Any = None,
        *,
        layout: str = "linear",
        hash: str = "default",
        max_load_factor: float | None = None,
        auto_rehash: bool = True,
        array_type: str | None = None,
        value_dtypes: Any = None,
        value_element_shapes: Any = None,
    ) -> None:
        options = Options.checked(layout, hash, max_load_factor, auto_rehash)
        dtypes = value_dtypes if value_dtype is None else value_dtype
        shapes = value_element_shapes if value_element_shape is None else value_element_shape
        several = isinstance(dtypes, list | tuple)
        values = (
            _elements(dtypes, shapes) if several else [Element.checked(dtypes, shapes, "value")]
        )
        self._create(
            init_capacity, key_dtype, key_element_shape, values, device, options, array_type
        )
        self._several = several

    def insert(self, keys: Any, values: Any = None, *, list_values: Any = None) -> tuple[Any, Any]:
        """Add the keys that are new, each with the value of its first occurrence.

        Args:
            values: one for each key. With several value arrays, a sequence of such arrays (Open3D's
                `list_values`).

        Returns:
            `(rows, inserted)`: each key's row, new or not, and a mask of the first occurrences of
            new keys.
        """
        if values is None and list_values is None:
            raise TypeError("insert needs values; activate(keys) inserts with zeros")
        given = describe_keys(keys, self._store)
        values = list_values if values is None else values
        return self._insert(given, describe_values(values, self._store, len(given), self._several))

    def accumulate(self, keys: Any, values: Any = 1, *, reduce: str = "sum", i: int = 0) -> Any:
        """Activate the keys, and combine the value of every occurrence into its key's.

        Args:
            values: one for each key, or one for all.
            reduce: `"sum"`, `"min"` or `"max"`. A new key starts from its first value.
            i: which value array.

        Returns:
            each key's row.

        Raises:
            IndexError: there is no value array `i`.
            TypeError: booleans cannot be summed, nor complex numbers ordered.
            ValueError: a sum of integers does not fit their dtype. The table stays as it was.

        >>> counts = vx.HashMap(4, np.int32, 1, np.int32, ())
        >>> rows = counts.accumulate([7, 9, 7])
        >>> counts.value_tensor()[rows]
        array([2, 1, 2], dtype=int32)
        """
        reduce, i = one_of(reduce, "reduce", ("sum", "min", "max")), self._checked_array_number(i)
        given, stored = describe_keys(keys, self._store), self._store.values[i]
        unfit_kind = "b" if reduce == "sum" else "c"  # booleans have no sum, complex no order
        if stored.dtype.kind == unfit_kind:
            raise TypeError(f"reduce is {reduce!r}, which {stored.dtype} values cannot do")
        amounts = describe_broadcast(values, stored, len(given))
        with self._changing():
            call, store = self._call(given, amounts), self._store
            taken = take_broadcast(call, amounts, stored, len(given))
            # A view of the table's own values would be overwritten as it is read.
            taken = call.take(taken, copy=taken.overlaps(store.values[i]))
            starts: list[Array | None] = [None] * len(store.values)
            starts[i] = None if reduce == "sum" else taken
            rows = ReservedResult(call, given, np.int32)
            update = accumulation(call, i, rows.array, taken, reduce)
            batch = take_elements(call, given, store.keys, "keys")
            self._store = insert(call, store, batch, starts, rows.array, update=update)
        return rows.give()

    def assign(self, rows: Any, values: Any, mask: Any = None) -> None:
        """Overwrite values, by row.

        Args:
            rows: (n,) integers. A repeated row gets its last value.
            values: one for each of `rows`, as in `insert`.
            mask: (n,) bool. Rows where it is false are skipped.

        Raises:
            IndexError: a row is not in use.
        """
        selection = describe_selection(rows, mask)
        given = describe_values(values, self._store, len(selection[0]), self._several)
        with self._changing():
            call, store = self._call(*selection, *given), self._store
            chosen, positions = take_selection(call, store, *selection)
            last = call.fill(call.empty((len(chosen),), bool), True)
            mentions = chosen, len(chosen), store.next_row
            call.run(kernels.keep_one_mention, *mentions, True, last)
            winners = call.positions(last)
            targets = call.gather(chosen, winners)
            origins = winners if positions is None else call.gather(positions, winners)
            sources = [
                call.gather(take_elements(call, array, stored, "values"), origins)
                for array, stored in zip(given, store.values, strict=True)
            ]
            for stored, source in zip(store.values, sources, strict=True):
                call.copy_rows(stored, targets, source, None)

    def value_tensor(self, i: int = 0, *, value_buffer_id: int | None = None) -> Any:
        """A writable view of `capacity()` values, by row. After growth it is safe, but stale.

        Args:
            i: which value array (Open3D's `value_buffer_id`).

        Raises:
            IndexError: there is no value array `i`.
            TypeError: the table's `array_type` cannot view its device's memory, as NumPy a GPU's.
        """
        i = self._checked_array_number(i if value_buffer_id is None else value_buffer_id)
        with self._lock:
            call, values = self._call(), self._store.values[i]
            if not call.library.can_view(values):
                raise TypeError(
                    f"a {call.library.name} array cannot view memory on {call.device}: use items() "
                    "and assign(), or another array_type"
                )
            self._store.zero_unused_rows(call)
            return call.library.wrap(values)

    def value_tensors(self) -> list[Any]:
        """A list of `value_tensor(i)` for each value array."""
        with self._lock:
            return [self.value_tensor(i) for i in range(len(self._store.values))]

    def _checked_array_number(self, i: Any) -> int:
        count = len(self._store.values)
        if not 0 <= (number := whole_number(i, "i", -(2**63), 2**63)) < count:
            raise IndexError(f"i is {number}, but the table has {count} value arrays")
        return number


def _elements(dtypes: Any, shapes: Any) -> list[Element]:
    """The elements of a table that is made with a sequence of value dtypes."""
    if not 1 <= len(dtypes) <= MOST_VALUE_ARRAYS:
        raise ValueError(
            f"value_dtype has {len(dtypes)} entries; expected 1 to {MOST_VALUE_ARRAYS}"
        )
    if not isinstance(shapes, Iterable) or len(shapes := list(shapes)) != len(dtypes):
        raise ValueError(
            f"value_element_shape is {shapes}; expected {len(dtypes)} shapes, one for each dtype"
        )
    return [Element.checked(*pair, "value") for pair in zip(dtypes, shapes, strict=True)]
