"""The voxels seen so far, on a device, with what it takes to finish each of them later."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, is_missing, widened
from voxlens.hashing import Store
from voxlens.reduce import working_dtype
from voxlens.runtime import Array, Call, interruptible
from voxlens.voxels._digits import as_float_digits
from voxlens.voxels._grid import centroid_distances
from voxlens.voxels._reduction import Reduction, is_numeric
from voxlens.voxels.streamed._batch_keys import BatchKeys, distinct_keys, voxels_of
from voxlens.voxels.streamed._recipe import POINTS, Recipe, columns_of
from voxlens.voxels.streamed._totals import Commit, Placement, RunningTotals, to_numpy
from voxlens.voxels.streamed._unfinished import Downsampled, Unfinished
from voxlens.voxels.streamed._value_counts import OtherValues, ValueCounts, agreeing, chosen_values

# Hands the same clouds, each time that it is called, to the function that it is given.
Feed = Callable[[Callable[[PointCloud], object]], Any]
# The table's own columns. Not being text, they are no attribute's name.
_COUNT, _SCORE = range(2)
# A direction has two more, (name, FIRST) and (name, _SCORE): its first value, and 1 while missing.
FIRST = "first"


class VoxelTable:
    """For clouds that were checked against `schema`. Not for several threads at once.

    One that is to outlive an interrupt is changed within a `whole_change`.
    """

    def __init__(self, call: Call, schema: PointCloud, recipe: Recipe) -> None:
        recipe.check_device(call.device)
        self.schema, self._recipe, self._reductions = schema, recipe, recipe.reductions(schema)
        self._lattice = recipe.lattice(schema)
        self._directions = [name for name, each in self._reductions.items() if each.is_direction]
        self.dropped = 0
        # For keep="nearest": the keys of a first pass, and their centroids.
        self._first_pass: tuple[Store, Array] | None = None
        self._is_scattered = False
        self._value_counts: dict[str, ValueCounts] = {}
        self._missing_counts: dict[str, ValueCounts] = {}
        columns: dict[Any, Any] = {_COUNT: ("sum", np.empty(0, np.int64))}
        for name, example in columns_of(schema).items():
            reduction = self._reductions[name]
            how = reduction.how
            if how == "mode" or (how != "first" and not is_numeric(example)):
                self._value_counts[name], how = ValueCounts(call, example), "first"
            elif reduction.may_be_missing:
                self._missing_counts[name] = ValueCounts(call, np.empty(example.shape, bool))
            columns[name] = _running(reduction.terms(example), how)
            if reduction.is_direction:
                columns[name, FIRST] = _running(example, "first")
                columns[name, _SCORE] = ("min", np.empty(0, np.int32))
        if recipe.keep not in ("centroid", "first"):
            columns[_SCORE] = ("min", np.empty(0, schema.points.dtype))
        self.totals = RunningTotals(call, schema.points.shape[1], columns)

    def add(self, call: Call, cloud: PointCloud) -> None:
        # A key for each point means staging the whole table, so that must be small beside them.
        direct = self._is_scattered and len(self.totals) <= 2 * len(cloud)
        with interruptible():
            cloud = widened(cloud, self.schema)
            keys, finite = voxels_of(call, cloud, self._lattice, distinct=not direct)
            columns, missing = self._columns(finite)
        self._absorb(call, keys, None, columns, {}, missing)
        self._is_scattered = 3 * len(keys.keys) > len(finite)
        self.dropped += len(cloud) - len(finite)

    def add_all(self, call: Call, feed: Feed) -> Any:
        """In two passes for `keep="nearest"`, unlike `add`. Returns what `feed` does."""
        if self._recipe.keep == "nearest":
            recipe = self._recipe._replace(keep="centroid")
            first = VoxelTable(call, _with_digits(self.schema), recipe)
            feed(lambda cloud: first.add(call, _with_digits(widened(cloud, self.schema))))
            sums, counts = (first.totals.column(call, name) for name in ("digits", _COUNT))
            centroids = call.constant(sums.sum(axis=-1) / counts[:, None], self.schema.points.dtype)
            self._first_pass = first.totals.store, centroids
        return feed(partial(self.add, call))

    def merge(self, call: Call, other: Unfinished, dropped: int = 0) -> None:
        with interruptible():
            other = self._widened(other)
            keys = distinct_keys(call, other.keys)
        self._absorb(call, keys, other.counts, other.columns, other.others, {})
        self.dropped += dropped

    def restated(self, other: Unfinished, results: PointCloud, names: Iterable[str]) -> Unfinished:
        """For this table's reductions of `names`, as if each voxel's points all had its result."""
        columns, others, (pooled, missing) = (
            {**other.columns},
            {**other.others},
            self._columns(results),
        )
        for name in names:
            rule, values = _running(pooled[name], self._reductions[name].how)
            columns[name] = (values.T * other.counts).T if rule == "sum" else pooled[name]
            gaps = missing.get(name, np.zeros(len(values), bool)).reshape(len(values), -1)
            rows, places = np.nonzero(gaps)
            marks = values.ravel()[:0] if name in self._value_counts else gaps[rows, places]
            others[name] = OtherValues(rows, places, marks, other.counts[rows])
        return other._replace(columns=columns, others=others)

    def keys(self, call: Call) -> np.ndarray:
        return self.totals.keys(call)

    def counts(self, call: Call) -> np.ndarray:
        return self.totals.column(call, _COUNT)

    def attribute_reductions(self) -> dict[str, str]:
        """As `reduce` would name them all."""
        names = self.schema.attributes if self._recipe.keep == "centroid" else ()
        return {name: self._reductions[name].how for name in names}

    def export(self, call: Call) -> Unfinished:
        names = [*self._reductions, *((name, FIRST) for name in self._directions)]
        columns = {name: self.totals.column(call, name) for name in names}
        counted = self._value_counts | self._missing_counts
        others = {name: each.export(call) for name, each in counted.items()}
        return Unfinished(self.keys(call), self.counts(call), columns, others)

    def finished(self, call: Call) -> Downsampled:
        """As `voxel_downsample` has it."""
        counts = self.counts(call)
        arrays = {name: self._finished(call, name, counts) for name in self._reductions}
        crs, metadata = self.schema.crs, self.schema.metadata
        return Downsampled(PointCloud(arrays.pop(POINTS), arrays, crs, metadata=metadata), counts)

    def _widened(self, other: Unfinished) -> Unfinished:
        """Values are told apart by their bits, so those of float32 clouds must be in our dtype."""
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

    def _finished(self, call: Call, name: str, counts: np.ndarray) -> np.ndarray:
        reduction, values, empty = self._reductions[name], self.totals.column(call, name), None
        if name in self._value_counts:
            values = chosen_values(values, counts, self._value_counts[name].export(call), reduction)
            empty = reduction.missing(values)
        elif name in self._missing_counts:
            gaps, row = self._missing_counts[name].export(call), self.schema[name].shape[1:]
            if len(gaps.rows):
                counts = agreeing(counts, gaps, math.prod(row)).reshape(-1, *row)
                empty = counts == 0
        if reduction.how == "mean":
            values = reduction.mean(values, counts)
        return reduction.finished(values, empty, partial(self.totals.column, call, (name, FIRST)))

    def _columns(self, cloud: PointCloud) -> tuple[dict[Any, np.ndarray], dict[str, np.ndarray]]:
        """What is pooled, and the masks of the attributes that miss values."""
        columns: dict[Any, np.ndarray] = {(name, FIRST): cloud[name] for name in self._directions}
        missing = {}
        for name, values in columns_of(cloud).items():
            reduction = self._reductions[name]
            if name in self._missing_counts and (mask := reduction.missing(values)) is not None:
                values, missing[name] = np.where(mask, _neutral(reduction), values), mask
            columns[name] = reduction.terms(values)
        return columns, missing

    def _absorb(
        self,
        call: Call,
        keys: BatchKeys,
        counts: np.ndarray | None,
        columns: Mapping[Any, np.ndarray],
        others: Mapping[str, OtherValues],
        missing: Mapping[str, np.ndarray],
    ) -> None:
        """Rows are points, with `missing` masks, or voxels, with `counts` and `others`."""
        if not len(keys.keys):
            return
        batch: dict[Any, Any] = {_COUNT: counts, **columns}
        # By score: the columns that hold the row with the least.
        scored: dict[Any, list] = {}
        if self._recipe.keep not in ("centroid", "first"):
            batch[_SCORE], scored[_SCORE] = self._scores(call, keys, columns[POINTS]), [*columns]
        for name in self._directions:
            lacking = is_missing(columns[name, FIRST], self._reductions[name].no_data).any(axis=1)
            batch[name, _SCORE], scored[name, _SCORE] = lacking, [(name, FIRST)]
        gapped = [name for name in self._missing_counts if name in missing or name in others]

        def stage_more(placement: Placement) -> list[Commit]:
            commits = [
                c for each in scored.items() for c in self._replacements(call, placement, *each)
            ]
            if self._value_counts or gapped:
                rows = placement.rows_of(call, placement.grouping.index)
                listed = call.read(rows)
            for name, counted in self._value_counts.items():
                stored = self.totals.array(placement.store, name)
                firsts = to_numpy(call, call.gather(stored, rows))
                commits += counted.stage(
                    call, listed, firsts, columns[name], counts, others.get(name)
                )
            for name in gapped:
                none = np.zeros((len(listed), *self.schema[name].shape[1:]), bool)
                commits += self._missing_counts[name].stage(
                    call, listed, none, missing.get(name, none), counts, others.get(name)
                )
            return commits

        self.totals.absorb(call, keys, batch, stage_more)

    def _scores(self, call: Call, keys: BatchKeys, points: np.ndarray) -> np.ndarray:
        """The point with the least is kept."""
        if self._first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        store, centroids = self._first_pass
        rows, found = (call.empty((len(keys.keys),), dtype) for dtype in (np.int32, bool))
        store.find(call, keys.keys, rows, found)
        rows = keys.for_rows(call, rows)
        taken = call.take(Array.from_numpy(points))
        factors = self._lattice.axis_factors(self.schema)
        return to_numpy(call, centroid_distances(call, taken, rows, centroids, factors))

    def _replacements(
        self, call: Call, placement: Placement, score: Any, names: list
    ) -> list[Commit]:
        """Each voxel's first best point in the batch replaces the stored one, if it is better."""
        grouping, scores = placement.grouping, placement.sources[score]
        assert scores is not None
        old = placement.staged(call, self.totals.array(placement.store, score))
        best = call.take(old, copy=True)
        grouping.combine(call, best, scores, "min")
        improved = call.constant(np.flatnonzero(call.read(best) < call.read(old)))
        if not len(improved):
            return []
        winners = call.gather(grouping.positions_of(call, scores, best), improved)
        rows = placement.rows_of(call, improved)
        targets = {name: self.totals.array(placement.store, name) for name in names}
        return [
            partial(call.copy_rows, target, rows, placement.sources[name], winners)
            for name, target in targets.items()
        ]


def _with_digits(cloud: PointCloud) -> PointCloud:
    """Points on a lattice tie for nearest, so centroids must be `voxelize`'s to the last bit."""
    return PointCloud(cloud.points, {"digits": as_float_digits(cloud.points)}, cloud.crs)


def _neutral(reduction: Reduction) -> np.ndarray:
    """What a missing value can be replaced by without changing the total."""
    dtype = reduction.dtype
    if reduction.how not in ("min", "max"):
        return np.zeros((), dtype)
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(ends[reduction.how == "min"], dtype)


def _running(example: np.ndarray, reduction: str) -> tuple[str, np.ndarray]:
    """The rule and dtype in which a reduction is kept until it is finished."""
    dtype = example.dtype.newbyteorder("=")
    if reduction in ("sum", "mean"):
        exact = dtype.kind in "biu"
        return "sum", example.astype(np.int64 if exact else np.result_type(dtype, np.float64))
    return reduction, example.astype(dtype if reduction == "first" else working_dtype(dtype))
