"""The voxels seen so far, on a device, with the running totals from which each is finished."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, is_missing, widened
from voxlens.hashing import BlockTable, Commit
from voxlens.reduce import working_dtype
from voxlens.runtime import Array, Call, interruptible
from voxlens.voxels._digits import as_float_digits
from voxlens.voxels._grid import centroid_distances
from voxlens.voxels._reduction import Reduction, is_numeric
from voxlens.voxels.streamed._batch_keys import BatchKeys, distinct_keys, voxels_of
from voxlens.voxels.streamed._recipe import POINTS, Recipe, columns_of
from voxlens.voxels.streamed._totals import COUNTS, Column, Placement, RunningTotals, copy_to_numpy
from voxlens.voxels.streamed._unfinished import Downsampled, Unfinished
from voxlens.voxels.streamed._value_counts import (
    OtherValues,
    ValueCounts,
    chosen_values,
    counts_of_first_values,
)

# A source of clouds that can be read more than once: `feed(add)` calls `add` with each cloud.
Feed = Callable[[Callable[[PointCloud], object]], Any]

# The names of the table's own columns. They are numbers, so that no attribute's name can clash.
_COUNT = 0  # the points in the voxel
_SCORE = 1  # where whole points are kept: the score of the kept point, which is the least so far
# A direction, such as a normal, has two more columns. (name, FIRST) holds the voxel's first valid
# direction, for when the mean cancels out. (name, _SCORE) is 1 until the voxel has seen one.
FIRST = "first"


class VoxelTable:
    """Downsamples clouds that arrive one after another.

    The caller checks each cloud against `schema`, and lets only one thread use the table at a time.
    If the table is to be used after Ctrl-C, the caller makes each change in a `whole_change`.
    """

    def __init__(self, call: Call, schema: PointCloud, recipe: Recipe) -> None:
        recipe.check_device(call.device)
        self.schema, self._recipe, self._reductions = schema, recipe, recipe.reductions(schema)
        self._lattice = recipe.lattice(schema)
        self._directions = [name for name, each in self._reductions.items() if each.is_direction]
        self._keeps_best_point = recipe.keep not in ("centroid", "first")
        self.dropped = 0
        # For keep="nearest": the voxels of a first pass, and their centroids by row.
        self._first_pass: tuple[BlockTable, Array] | None = None
        # Whether the last cloud had few points in each voxel. The next is assumed to be like it.
        self._is_scattered = False
        self._value_counts: dict[str, ValueCounts] = {}
        self._missing_counts: dict[str, ValueCounts] = {}
        columns: dict[Any, Column] = {_COUNT: COUNTS}
        for name, example in columns_of(schema).items():
            reduction = self._reductions[name]
            how = reduction.how
            if how == "mode" or (how != "first" and not is_numeric(example)):
                self._value_counts[name], how = ValueCounts(call, example), "first"
            elif reduction.may_be_missing:
                self._missing_counts[name] = ValueCounts(call, np.empty(example.shape, bool))
            columns[name] = _column_for(reduction.terms(example), how)
            if reduction.is_direction:
                columns[name, FIRST] = _column_for(example, "first")
                columns[name, _SCORE] = Column("min", np.dtype(np.int32))
        if self._keeps_best_point:
            columns[_SCORE] = Column("min", schema.points.dtype)
        self._totals = RunningTotals(call, schema.points.shape[1], columns)

    @property
    def voxel_count(self) -> int:
        return len(self._totals)

    def add(self, call: Call, cloud: PointCloud) -> None:
        # With a key for each point the whole table is copied, so it must be small beside the cloud.
        key_for_each_point = self._is_scattered and self.voxel_count <= 2 * len(cloud)
        with interruptible():
            cloud = widened(cloud, self.schema)
            keys, finite = voxels_of(call, cloud, self._lattice, distinct=not key_for_each_point)
            columns, missing = self._columns_to_pool(finite)
        self._add_rows(call, keys, columns, counts=None, others={}, missing=missing)
        self._is_scattered = 3 * len(keys.keys) > len(finite)
        self.dropped += len(cloud) - len(finite)

    def add_all(self, call: Call, feed: Feed) -> Any:
        """Add every cloud of `feed`, and return what `feed` returns.

        Unlike `add`, this supports `keep="nearest"`: a first pass then finds the centroids.
        """
        if self._recipe.keep == "nearest":
            recipe = self._recipe._replace(keep="centroid")
            first = VoxelTable(call, _with_digits(self.schema), recipe)
            feed(lambda cloud: first.add(call, _with_digits(widened(cloud, self.schema))))
            sums = first._totals.read_column(call, "digits").sum(axis=-1)
            centroids = call.constant(sums / first.counts(call)[:, None], self.schema.points.dtype)
            self._first_pass = first._totals.table, centroids
        return feed(partial(self.add, call))

    def merge(self, call: Call, other: Unfinished, dropped: int = 0) -> None:
        """Add the voxels that another table has exported, as if its points came after ours."""
        with interruptible():
            other = self._widened(other)
            keys = distinct_keys(call, other.keys)
        self._add_rows(
            call, keys, other.columns, counts=other.counts, others=other.others, missing={}
        )
        self.dropped += dropped

    def restated(self, other: Unfinished, results: PointCloud, names: Iterable[str]) -> Unfinished:
        """Convert `other`, which reduced the attributes `names` differently, to our reductions.

        The original values are lost. So every point of a voxel is taken to have had the value that
        `results`, the finished form of `other`, gives for that voxel.
        """
        columns, others = dict(other.columns), dict(other.others)
        pooled, missing = self._columns_to_pool(results)
        for name in names:
            values = pooled[name]
            column = _column_for(values, self._reductions[name].how)
            if column.rule == "sum":
                columns[name] = (values.astype(column.dtype).T * other.counts).T
            else:
                columns[name] = values
            gaps = missing.get(name, np.zeros(len(values), bool)).reshape(len(values), -1)
            rows, places = np.nonzero(gaps)
            if name in self._value_counts:
                exceptions = np.empty(0, column.dtype)  # all points agree
            else:
                exceptions = gaps[rows, places]
            others[name] = OtherValues(rows, places, exceptions, other.counts[rows])
        return other._replace(columns=columns, others=others)

    def keys(self, call: Call) -> np.ndarray:
        return self._totals.read_keys(call)

    def counts(self, call: Call) -> np.ndarray:
        return self._totals.read_column(call, _COUNT)

    def attribute_reductions(self) -> dict[str, str]:
        """The reduction of every attribute, defaults included, in the form of `reduce=`."""
        names = self.schema.attributes if self._recipe.keep == "centroid" else ()
        return {name: self._reductions[name].how for name in names}

    def export(self, call: Call) -> Unfinished:
        """A copy of the running totals, which `merge` accepts."""
        names = [*self._reductions, *((name, FIRST) for name in self._directions)]
        columns = {name: self._totals.read_column(call, name) for name in names}
        counted = self._value_counts | self._missing_counts
        others = {name: each.export(call) for name, each in counted.items()}
        return Unfinished(self.keys(call), self.counts(call), columns, others)

    def finished(self, call: Call) -> Downsampled:
        """The cloud that `voxel_downsample` would give for all the points so far."""
        counts = self.counts(call)
        arrays = {name: self._finished_column(call, name, counts) for name in self._reductions}
        crs, metadata = self.schema.crs, self.schema.metadata
        return Downsampled(PointCloud(arrays.pop(POINTS), arrays, crs, metadata=metadata), counts)

    def _widened(self, other: Unfinished) -> Unfinished:
        """Convert float32 values where ours are float64, since labels are compared by bits."""
        wide = {name for name, each in columns_of(self.schema).items() if each.dtype == np.float64}

        def cast(name: Any, values: np.ndarray) -> np.ndarray:
            attribute = name[0] if isinstance(name, tuple) else name
            is_narrow = attribute in wide and values.dtype.char == "f"
            return values.astype(np.float64) if is_narrow else values

        return other._replace(
            columns={name: cast(name, values) for name, values in other.columns.items()},
            others={
                name: each._replace(values=cast(name, each.values))
                for name, each in other.others.items()
            },
        )

    def _finished_column(self, call: Call, name: str, counts: np.ndarray) -> np.ndarray:
        reduction, values = self._reductions[name], self._totals.read_column(call, name)
        all_missing = None
        if name in self._value_counts:
            values = chosen_values(values, counts, self._value_counts[name].export(call), reduction)
            all_missing = reduction.missing(values)
        elif name in self._missing_counts:
            gaps, shape = self._missing_counts[name].export(call), self.schema[name].shape[1:]
            if len(gaps.rows):
                counts = counts_of_first_values(counts, gaps, math.prod(shape)).reshape(-1, *shape)
                all_missing = counts == 0
        if reduction.how == "mean":
            values = reduction.mean(values, counts)
        first_directions = partial(self._totals.read_column, call, (name, FIRST))
        return reduction.finished(values, all_missing, first_directions)

    def _columns_to_pool(
        self, cloud: PointCloud
    ) -> tuple[dict[Any, np.ndarray], dict[str, np.ndarray]]:
        """Return a cloud's rows for the table, and a mask for each attribute with missing values.

        A missing value is replaced by one that leaves the total unchanged.
        """
        columns: dict[Any, np.ndarray] = {(name, FIRST): cloud[name] for name in self._directions}
        missing = {}
        for name, values in columns_of(cloud).items():
            reduction = self._reductions[name]
            if name in self._missing_counts and (mask := reduction.missing(values)) is not None:
                values, missing[name] = np.where(mask, _identity_of(reduction), values), mask
            columns[name] = reduction.terms(values)
        return columns, missing

    def _add_rows(
        self,
        call: Call,
        keys: BatchKeys,
        columns: Mapping[Any, np.ndarray],
        *,
        counts: np.ndarray | None,
        others: Mapping[str, OtherValues],
        missing: Mapping[str, np.ndarray],
    ) -> None:
        """Add a batch whose rows are either points or the voxels of another table.

        Points come with `missing` masks. Voxels come with `counts` and `others`.
        """
        if not len(keys.keys):
            return
        batch: dict[Any, Any] = {_COUNT: counts, **columns}
        # For each column of scores, the columns that are taken from the row with the least score.
        chosen_by: dict[Any, list] = {}
        if self._keeps_best_point:
            batch[_SCORE] = self._scores(call, keys, columns[POINTS])
            chosen_by[_SCORE] = list(columns)
        for name in self._directions:
            no_data = self._reductions[name].no_data
            batch[name, _SCORE] = is_missing(columns[name, FIRST], no_data).any(axis=1)
            chosen_by[name, _SCORE] = [(name, FIRST)]
        with_gaps = [name for name in self._missing_counts if name in missing or name in others]

        def prepare_more(placement: Placement) -> list[Commit]:
            commits = []
            for score, names in chosen_by.items():
                commits += _replace_by_better_rows(call, placement, score, names)
            if not self._value_counts and not with_gaps:
                return commits
            device_rows = placement.rows_of(call, placement.grouping.index)
            rows = call.read(device_rows)
            for name, counted in self._value_counts.items():
                firsts = copy_to_numpy(call, call.gather(placement.table.column(name), device_rows))
                commits += counted.prepare(
                    call, rows, firsts, columns[name], counts, others.get(name)
                )
            for name in with_gaps:
                none_missing = np.zeros((len(rows), *self.schema[name].shape[1:]), bool)
                mask = missing.get(name, none_missing)
                commits += self._missing_counts[name].prepare(
                    call, rows, none_missing, mask, counts, others.get(name)
                )
            return commits

        self._totals.add(call, keys, batch, prepare_more)

    def _scores(self, call: Call, keys: BatchKeys, points: np.ndarray) -> np.ndarray:
        """A number for each point, such that `keep` wants the least in each voxel."""
        if self._first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        table, centroids = self._first_pass
        rows, _ = table.find(call, keys.keys)
        voxels = keys.for_rows(call, rows)
        taken = call.take(Array.from_numpy(points))
        factors = self._lattice.axis_factors(self.schema)
        return copy_to_numpy(call, centroid_distances(call, taken, voxels, centroids, factors))


def _replace_by_better_rows(
    call: Call, placement: Placement, score: Any, names: list
) -> list[Commit]:
    """Return the commits that overwrite the columns `names` where the batch has a lower score.

    Of a voxel's rows that tie for the least score, the first is taken.
    """
    grouping, scores = placement.grouping, placement.sources[score]
    assert scores is not None
    old = placement.copy_of(call, score)
    best = call.take(old, copy=True)
    grouping.combine(call, best, scores, "min")
    improved = call.constant(np.flatnonzero(call.read(best) < call.read(old)))
    if not len(improved):
        return []
    winners = call.gather(grouping.positions_of(call, scores, best), improved)
    rows = placement.rows_of(call, improved)
    table, sources = placement.table, placement.sources
    return [
        partial(call.copy_rows, table.column(name), rows, sources[name], winners) for name in names
    ]


def _with_digits(cloud: PointCloud) -> PointCloud:
    """The points, with an attribute from which their exact sums can be computed.

    Points on a lattice often tie for nearest, so centroids must be `voxelize`'s to the last bit.
    """
    return PointCloud(cloud.points, {"digits": as_float_digits(cloud.points)}, cloud.crs)


def _identity_of(reduction: Reduction) -> np.ndarray:
    """The value that leaves a total unchanged: the greatest for min, the least for max, or zero."""
    dtype = reduction.dtype
    if reduction.how == "min":
        return np.array(np.inf if dtype.kind == "f" else np.iinfo(dtype).max, dtype)
    if reduction.how == "max":
        return np.array(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)
    return np.zeros((), dtype)


def _column_for(values: np.ndarray, how: str) -> Column:
    """The column that keeps the running total of such values, for the reduction `how`."""
    dtype, shape = values.dtype.newbyteorder("="), values.shape[1:]
    if how in ("sum", "mean"):
        wide = np.dtype(np.int64) if dtype.kind in "biu" else np.result_type(dtype, np.float64)
        return Column("sum", wide, shape)
    return Column(how, dtype if how == "first" else working_dtype(dtype), shape)
