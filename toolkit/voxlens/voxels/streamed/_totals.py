"""A table whose columns each combine the rows that arrive for a key: by sum, min, max or first.

A batch is first combined into copies of the table rows that it touches. The copies are written back
once nothing can fail any more. So the work for a batch depends on its size, not on the table's.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxlens.hashing import BlockTable, Commit, Element
from voxlens.reduce import Grouping
from voxlens.runtime import Array, Call, interruptible
from voxlens.voxels.streamed._batch_keys import BatchKeys

# The rows of a batch, by column. None stands for a column of ones, whose sum is a count.
Batch = Mapping[Any, np.ndarray | None]


class Column(NamedTuple):
    """How a column combines rows, and the dtype and shape in which it keeps each total.

    A `"first"` column only has its bytes copied, so it may be of any dtype.
    """

    rule: str  # "sum", "min", "max" or "first"
    dtype: np.dtype
    shape: tuple[int, ...] = ()


COUNTS = Column("sum", np.dtype(np.int64))


class Placement(NamedTuple):
    """Where the rows of a batch fall in a table.

    Attributes:
        table: the table as it will be, with the batch's new keys.
        touched: for each group, its row in the table. If it is None, group j is row j.
        grouping: the batch's rows, grouped by key.
        sources: the batch's columns, on the device.
    """

    table: BlockTable
    touched: Array | None
    grouping: Grouping
    sources: Mapping[Any, Array | None]

    @classmethod
    def of(
        cls,
        table: BlockTable,
        keys: BatchKeys,
        rows: Array,
        sources: Mapping[Any, Array | None],
    ) -> "Placement":
        """`rows` has the table's row for each of `keys.keys`."""
        if keys.numbers is None:
            return cls(table, None, Grouping(rows, len(table), in_order=True), sources)
        return cls(table, rows, Grouping(keys.numbers, len(rows), in_order=True), sources)

    def copy_of(self, call: Call, name: Hashable) -> Array:
        """A copy of each group's present value in a column."""
        column = self.table.column(name)
        if self.touched is None:
            return call.take(column, copy=True)
        return call.gather(column, self.touched)

    def rows_of(self, call: Call, groups: Array) -> Array:
        """The table's rows for some groups."""
        return groups if self.touched is None else call.gather(self.touched, groups)


class RunningTotals:
    """The totals of some columns for each key, with the keys in order of first appearance."""

    def __init__(self, call: Call, key_columns: int, columns: Mapping[Any, Column]) -> None:
        self._rules = {name: column.rule for name, column in columns.items()}
        elements = {name: Element(column.dtype, column.shape) for name, column in columns.items()}
        self.table = BlockTable.empty(call, key_columns, elements, capacity=16)

    def __len__(self) -> int:
        return len(self.table)

    def read_keys(self, call: Call) -> np.ndarray:
        return copy_to_numpy(call, self.table.keys())

    def read_column(self, call: Call, name: Hashable) -> np.ndarray:
        return copy_to_numpy(call, self.table.column(name))

    def add(
        self,
        call: Call,
        keys: BatchKeys,
        batch: Batch,
        prepare_more: Callable[[Placement], list[Commit]],
    ) -> None:
        """Add a batch, and run the commits that `prepare_more` returns for it.

        Within a `whole_change`, all of that happens or, after an error, none of it.
        """
        sources = self._on_device(call, batch)

        def prepare(table: BlockTable, rows: Array) -> list[Commit]:
            placement = Placement.of(table, keys, rows, sources)
            return [*self._combine(call, placement), *prepare_more(placement)]

        # With a key for each point, the keys are usually all known, and finding them is enough.
        known_rows = self._rows_if_all_known(call, keys.keys) if keys.numbers is None else None
        if known_rows is None:
            self.table.insert(call, keys.keys, self._initial(call, keys, sources), prepare)
            return
        with interruptible():
            commits = prepare(self.table, known_rows)
        for commit in commits:
            commit()

    def prepare(self, call: Call, keys: BatchKeys, batch: Batch) -> list[Commit]:
        """Return the commits that add a batch, for use within a change of another table.

        New keys are inserted at once. If the commits are never run, they stay, with sums of zero.
        """
        sources = self._on_device(call, batch)
        rows = self.table.insert(call, keys.keys, self._initial(call, keys, sources))
        return self._combine(call, Placement.of(self.table, keys, rows, sources))

    def _rows_if_all_known(self, call: Call, keys: Array) -> Array | None:
        rows, found = self.table.find(call, keys)
        return None if len(call.positions(found, False)) else rows

    def _on_device(self, call: Call, batch: Batch) -> dict[Any, Array | None]:
        """The batch's columns on the device, in the dtypes of the table's.

        Those that are summed keep their own dtype. To save memory, `_combine` widens one at a time.
        """
        sources: dict[Any, Array | None] = dict.fromkeys(self._rules)
        for name, rule in self._rules.items():
            values = batch[name]
            if values is None:
                continue
            if rule == "sum":
                dtype = values.dtype.newbyteorder("=")
            else:
                self._widen_for_longer_text(call, name, values.dtype)
                dtype = self.table.column(name).dtype
            sources[name] = call.take(Array.from_numpy(np.require(values, dtype, ["C", "A"])))
        return sources

    def _widen_for_longer_text(self, call: Call, name: Hashable, dtype: np.dtype) -> None:
        if dtype.kind in "SU" and dtype.itemsize > self.table.column(name).dtype.itemsize:
            wider = self.read_column(call, name).astype(dtype.newbyteorder("="))
            self.table.replace_column(call, name, Array.from_numpy(wider))

    def _initial(
        self, call: Call, keys: BatchKeys, sources: Mapping[Any, Array | None]
    ) -> dict[Any, Array]:
        """The values that a new key starts from: those of its first row. Sums start from zero."""
        return {
            name: keys.for_keys(call, source)
            for name, source in sources.items()
            if source is not None and self._rules[name] != "sum"
        }

    def _combine(self, call: Call, placement: Placement) -> list[Commit]:
        """Combine the batch into copies of the totals. The commits write the copies back."""
        commits: list[Commit] = []
        for name, rule in self._rules.items():
            if rule == "first":
                continue
            column, source = placement.table.column(name), placement.sources[name]
            if not column.size:
                continue
            totals = placement.copy_of(call, name)
            if source is None:
                # The kernels read an array at address zero as all ones.
                values = Array(0, placement.grouping.index.shape, totals.dtype, None)
            else:
                values = call.take(source, totals.dtype)
            placement.grouping.combine(call, totals, values, "add" if rule == "sum" else rule)
            commits.append(partial(call.copy_rows, column, placement.touched, totals, None))
        return commits


def copy_to_numpy(call: Call, array: Array) -> np.ndarray:
    """A copy that NumPy owns. Unlike `call.read`, this never returns a view."""
    copy = np.empty(array.shape, array.dtype)
    call.write(Array.from_numpy(copy), array)
    return copy
