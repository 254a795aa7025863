"""Collects rows of text, whose number and types are only known at the end."""

import numpy as np

from voxlens.io._cells import TEXT
from voxlens.io._names import Target, plan
from voxlens.io._source import Block, copy_columns
from voxlens.io._table import FLOAT, Table

# Fixed-width strings give every row the room of the longest, so long ones are stored otherwise.
MAX_FIXED_WIDTH = 64


class Rows:
    """Counts the rows and finds the dtypes that hold them all. With `keep`, it stores them too."""

    def __init__(self, table: Table, keep: bool) -> None:
        self.count = 0
        self.sum_of_x = self.last_x = 0.0
        self._table = table
        self._keep = keep
        self._targets = plan(table.names, [TEXT if d == TEXT else FLOAT for d in table.dtypes])
        self._arrays = [np.empty((0, *t.shape), t.dtype) for t in self._targets]
        self._widths = [1] * len(self._targets)
        # A column with neither a name nor a value is only a delimiter too many.
        self._real = [bool(table.names[target.sources[0]]) for target in self._targets]

    def add(self, block: Block) -> None:
        end = self.count + len(block[0])
        for i, target in enumerate(self._targets):
            columns = [block[source] for source in target.sources]
            self._observe(i, columns[0])
            self._make_room(i, columns, end if self._keep else 0)
            if self._keep:
                copy_columns(columns, self._arrays[i][self.count : end])
        self.count = end
        if TEXT in self._table.dtypes:  # only then can a row of sums have a label
            x = block[self._targets[0].sources[0]]
            with np.errstate(all="ignore"):
                self.sum_of_x, self.last_x = self.sum_of_x + float(np.nansum(x)), float(x[-1])

    def targets(self) -> list[Target]:
        return [
            t._replace(dtype=self._dtype(i)) for i, t in enumerate(self._targets) if self._real[i]
        ]

    def arrays(self) -> list[np.ndarray]:
        arrays = []
        for i, array in enumerate(self._arrays):
            if array.dtype == TEXT:
                array = array[: self.count].astype(self._dtype(i))
            else:
                array.resize((self.count, *array.shape[1:]), refcheck=False)  # no view is left
            arrays += [array] if self._real[i] else []
        return arrays

    def _observe(self, i: int, column: np.ndarray) -> None:
        if column.dtype == TEXT:
            longest = int(np.strings.str_len(column).max())
            self._widths[i] = max(self._widths[i], longest)
            self._real[i] |= longest > 0
        elif not self._real[i]:
            self._real[i] = not np.isnan(column).all()

    def _make_room(self, i: int, columns: Block, rows: int) -> None:
        old = self._arrays[i]
        dtype = np.result_type(*columns, *([old] if self.count else []))
        if rows <= len(old) and dtype == old.dtype:
            return
        # Pages that are never written take no memory, so a generous guess costs nothing.
        capacity = len(old) if rows <= len(old) else int(1.25 * rows / self._table.progress)
        self._arrays[i] = np.empty((capacity, *old.shape[1:]), dtype)
        if self._keep and self.count:
            self._arrays[i][: self.count] = old[: self.count]

    def _dtype(self, i: int) -> np.dtype:
        dtype = self._arrays[i].dtype
        short_text = dtype == TEXT and self._widths[i] <= MAX_FIXED_WIDTH
        return np.dtype(f"U{self._widths[i]}") if short_text else dtype
