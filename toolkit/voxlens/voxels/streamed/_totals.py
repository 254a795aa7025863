"""A hash map on the device whose value arrays each combine the rows that land on a key.

Changes are staged in copies of the rows that a batch touches, and committed when nothing can fail
any more. The work for a batch follows its size, not the table's.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxlens.hashing import Element, Options, Store, insert
from voxlens.reduce import Grouping
from voxlens.runtime import Array, Call, interruptible, whole_change
from voxlens.voxels.streamed._batch_keys import BatchKeys

# Allocates nothing, and runs while signals are held back.
Commit = Callable[[], object]
# By column; None stands for ones.
Batch = Mapping[Any, np.ndarray | None]

_OPTIONS = Options.checked("linear", "default", None, True)


class Placement(NamedTuple):
    """Where a batch falls. Group j of its rows is row `touched[j]` of `store`, or else row j."""

    store: Store
    touched: Array | None
    grouping: Grouping
    sources: Mapping[Any, Array | None]

    def staged(self, call: Call, column: Array) -> Array:
        """A copy of a column's value for each group."""
        if self.touched is None:
            return call.take(column, copy=True)
        return call.gather(column, self.touched)

    def rows_of(self, call: Call, groups: Array) -> Array:
        return groups if self.touched is None else call.gather(self.touched, groups)


class RunningTotals:
    """`columns` gives each its rule (`"sum"`, `"min"`, `"max"` or `"first"`) and an empty example.

    A `"first"` column only has its bytes copied, so it may be of any dtype.
    """

    def __init__(
        self, call: Call, key_columns: int, columns: Mapping[Any, tuple[str, np.ndarray]]
    ) -> None:
        self._rules = {name: rule for name, (rule, _) in columns.items()}
        self._places = {name: place for place, name in enumerate(columns)}
        elements = [Element(example.dtype, example.shape[1:]) for _, example in columns.values()]
        key = Element(np.dtype(np.int64), (key_columns,))
        self.store = Store.empty(call, _OPTIONS, 16, key, elements)

    def __len__(self) -> int:
        return self.store.size

    def array(self, store: Store, name: Any) -> Array:
        return store.values[self._places[name]].rows(0, store.size)

    def keys(self, call: Call) -> np.ndarray:
        return to_numpy(call, self.store.keys.rows(0, len(self)))

    def column(self, call: Call, name: Any) -> np.ndarray:
        return to_numpy(call, self.array(self.store, name))

    def absorb(
        self,
        call: Call,
        keys: BatchKeys,
        batch: Batch,
        stage_more: Callable[[Placement], list[Commit]],
    ) -> None:
        """All of a batch, and what `stage_more` stages for it; or, after an error, nothing."""
        rows, sources = call.empty((len(keys.keys),), np.int32), self._sources(call, batch)

        def stage(store: Store) -> Commit:
            placement = _placement(store, keys, rows, sources)
            commits = [*self._combined(call, placement), *stage_more(placement)]

            def commit() -> None:
                self.store = store
                for each in commits:
                    each()

            return commit

        if keys.numbers is None and self._finds_all(call, keys.keys, rows):
            with interruptible():
                commit = stage(self.store)
            commit()
        else:
            initial = self._initial(call, keys, sources)
            insert(call, self.store, keys.keys, initial, rows, update=stage)

    def stage(self, call: Call, keys: BatchKeys, batch: Batch) -> list[Commit]:
        """New keys are entered at once, with sums of zero."""
        rows, sources = call.empty((len(keys.keys),), np.int32), self._sources(call, batch)
        initial = self._initial(call, keys, sources)
        with whole_change():
            self.store = insert(call, self.store, keys.keys, initial, rows)
        return self._combined(call, _placement(self.store, keys, rows, sources))

    def _finds_all(self, call: Call, keys: Array, rows: Array) -> bool:
        found = call.empty(rows.shape, bool)
        self.store.find(call, keys, rows, found)
        return not len(call.positions(found, False))

    def _sources(self, call: Call, batch: Batch) -> dict[Any, Array | None]:
        """On the device. Sums are widened later, one at a time."""
        sources: dict[Any, Array | None] = dict.fromkeys(self._rules)
        for name, rule in self._rules.items():
            if (values := batch[name]) is not None:
                dtype = self._room_for(call, name, values) if rule != "sum" else None
                values = np.require(values, dtype or values.dtype.newbyteorder("="), ["C", "A"])
                sources[name] = call.take(Array.from_numpy(values))
        return sources

    def _room_for(self, call: Call, name: Any, values: np.ndarray) -> np.dtype:
        """The column's dtype, after widening it for longer text than any before."""
        place = self._places[name]
        old = self.store.values[place]
        if values.dtype.kind in "SU" and values.dtype.itemsize > old.dtype.itemsize:
            wider = call.empty(old.shape, values.dtype.newbyteorder("="))
            kept = Array.from_numpy(self.column(call, name).astype(wider.dtype))
            call.write(wider.rows(0, len(self)), kept)
            self.store.values[place] = wider
        return self.store.values[place].dtype

    def _initial(
        self, call: Call, keys: BatchKeys, sources: Mapping[Any, Array | None]
    ) -> list[Array | None]:
        """What a new key starts from: zeros for a sum, else its first row."""
        starts = (None if rule == "sum" else sources[name] for name, rule in self._rules.items())
        return [None if each is None else keys.for_keys(call, each) for each in starts]

    def _combined(self, call: Call, placement: Placement) -> list[Commit]:
        commits: list[Commit] = []
        for name, rule in self._rules.items():
            target, source = self.array(placement.store, name), placement.sources[name]
            if rule == "first" or not target.size:
                continue
            totals = placement.staged(call, target)
            # To the kernels, values at address zero are ones.
            ones = Array(0, placement.grouping.index.shape, totals.dtype, None)
            values = ones if source is None else call.take(source, totals.dtype)
            placement.grouping.combine(call, totals, values, "add" if rule == "sum" else rule)
            commits.append(partial(call.copy_rows, target, placement.touched, totals, None))
        return commits


def _placement(store: Store, keys: BatchKeys, rows: Array, sources: Any) -> Placement:
    if keys.numbers is None:
        return Placement(store, None, Grouping(rows, store.size, in_order=True), sources)
    return Placement(store, rows, Grouping(keys.numbers, len(rows), in_order=True), sources)


def to_numpy(call: Call, array: Array) -> np.ndarray:
    """A copy, of any dtype."""
    copy = np.empty(array.shape, array.dtype)
    call.write(Array.from_numpy(copy), array)
    return copy
