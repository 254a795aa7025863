"""A hash table with a block of values for each key, on which other packages build their objects.

`HashMap` is the table for users: it checks its arguments, locks, and converts arrays. A
`BlockTable` does none of that. Its owner, such as a voxel map, holds the lock, passes arrays that
are on the device already, and runs kernels of its own on the columns.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from voxlens.hashing._files import Entries, entries_of, store_from
from voxlens.hashing._insertion import Commit, insert
from voxlens.hashing._options import DEFAULT_OPTIONS, Element, Options
from voxlens.hashing._set import HashSet, read_only_set
from voxlens.hashing._store import Store
from voxlens.runtime import Array, Call, kernels, whole_change

# The first half of a change to the values. See `BlockTable.insert`.
Prepare = Callable[["BlockTable", Array], list[Commit]]


class BlockTable:
    """Maps int64 keys to rows. A key's block is its row of each of some named columns.

    New keys take the rows that removed keys have left, lowest first, and then fresh rows. A key
    keeps its row for as long as it is present.

    Every change is whole or absent, even after Ctrl-C or a failed allocation. Each method runs on
    the device of its `call`, so a forked child can use its parent's table on `host`. To move a
    table anywhere else, pass its `entries` to `from_entries`.
    """

    def __init__(self, store: Store, names: Iterable[Hashable]) -> None:
        self._store = store
        self._column_numbers = {name: number for number, name in enumerate(names)}

    @classmethod
    def empty(
        cls, call: Call, key_columns: int, columns: Mapping[Any, Element], capacity: int = 0
    ) -> Self:
        """A table without keys. `columns` gives the dtype and shape of one row of each column."""
        key = Element(np.dtype(np.int64), (key_columns,))
        store = Store.empty(call, DEFAULT_OPTIONS, capacity, key, list(columns.values()))
        return cls(store, columns)

    @classmethod
    def of_distinct_keys(cls, call: Call, keys: Array, options: Options) -> Self:
        """A table without columns, in which `keys[i]` has row i. It keeps `keys`, uncopied."""
        return cls(Store.of_distinct_keys(call, options, keys), ())

    @classmethod
    def from_entries(cls, call: Call, entries: Entries, names: Iterable[Hashable]) -> Self:
        """The table that `entries` was taken from, with each key in the row that it had.

        Entries do not record the columns' names, so `names` lists them in their original order.
        """
        store, _ = store_from(call, entries)
        names = list(names)
        if len(store.values) != len(names):
            raise ValueError(f"it has {len(store.values)} value arrays; expected {len(names)}")
        return cls(store, names)

    def entries(self, call: Call) -> dict[str, np.ndarray]:
        """A copy of a table of numbers as NumPy arrays, in the format of `HashMap.save`."""
        return entries_of(call, self._store, several=True)

    def __len__(self) -> int:
        return self._store.size

    def has_column(self, name: Hashable) -> bool:
        return name in self._column_numbers

    def keys(self) -> Array:
        """A view of the keys, by row. The rows of removed keys are included, and hold leftovers."""
        return self._store.keys.rows(0, self._store.next_row)

    def column(self, name: Hashable) -> Array:
        """A writable view of a column, with the rows of `keys()`. An insertion makes it stale."""
        return self._store.values[self._column_numbers[name]].rows(0, self._store.next_row)

    def rows_in_use(self, call: Call) -> Array:
        """The rows of the keys that are present, in ascending order."""
        return self._store.active_rows(call)

    def view(self) -> kernels.TableView:
        """The struct through which a kernel looks up keys. An insertion makes it stale."""
        return self._store.view()

    def find(self, call: Call, keys: Array) -> tuple[Array, Array]:
        """Each key's row, or -1 if it is absent, and a mask of the keys that are present."""
        rows, found = call.empty((len(keys),), np.int32), call.empty((len(keys),), bool)
        self._store.find(call, keys, rows, found)
        return rows, found

    def insert(
        self,
        call: Call,
        keys: Array,
        initial: Mapping[Any, Array] | None = None,
        prepare: Prepare | None = None,
    ) -> Array:
        """Add the keys that are absent, growing as needed, and return the row of every key.

        Args:
            keys: they may repeat.
            initial: by column, a row for each of `keys`. A new key's block starts from the row of
                the key's first occurrence. Columns that are not named here start from zeros.
            prepare: makes a change of the values part of the insertion. `prepare(table, rows)` gets
                the table as it will be, and the row of every key. It may read that table's
                columns, but not search it, since the new keys may not be linked in yet. It does
                all the work that can fail, and returns the commits that write the results. If it
                raises or is interrupted, no key is added and no commit is run.
        """
        rows = call.empty((len(keys),), np.int32)
        values = [(initial or {}).get(name) for name in self._column_numbers]

        def update(store: Store) -> list[Commit]:
            return prepare(BlockTable(store, self._column_numbers), rows) if prepare else []

        with whole_change():
            self._store = insert(call, self._store, keys, values, rows, update=update)
        return rows

    def remove(self, call: Call, rows: Array) -> None:
        """Remove the keys of `rows`, which must be distinct and in use."""
        with whole_change():
            self._store.remove(call, rows)

    def replace_column(self, call: Call, name: Hashable, values: Array) -> None:
        """Replace a column by a copy of `values`, which has its rows but may have another dtype."""
        column = call.empty((self._store.capacity, *values.shape[1:]), values.dtype)
        call.write(column.rows(0, self._store.next_row), values)
        self._store.values[self._column_numbers[name]] = column

    def with_column(self, call: Call, name: Hashable, element: Element) -> "BlockTable":
        """This table with one more column, of zeros. Once either changes, the other is invalid."""
        store = self._store.without_values()
        column = call.empty((store.capacity, *element.shape), element.dtype)
        call.fill(column.rows(0, store.next_row), 0)
        store.values = [*self._store.values, column]
        return BlockTable(store, [*self._column_numbers, name])

    def grow_by(self, factor: float) -> None:
        """Multiply the capacity by less than 2 when it runs out, to waste less on large blocks."""
        self._store.growth = factor

    def key_set(self, call: Call, *, copy: bool) -> HashSet:
        """The keys as a read-only `HashSet` with the same slots, for users to inspect.

        Without `copy` the set shares the table's memory, so the table must never change again.
        """
        store = self._store.without_values()
        return read_only_set(store.cloned(call) if copy else store, call.library)
