"""The voxels seen so far, on a device, with what it takes to finish each of them later."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.hashing import Store
from voxlens.reduce import working_dtype
from voxlens.runtime import Array, Call, kernels, point_array
from voxlens.voxels._digits import as_float_digits
from voxlens.voxels._reduction import is_numeric
from voxlens.voxels.streamed._batch_keys import BatchKeys, distinct_keys, voxels_of
from voxlens.voxels.streamed._recipe import POINTS, Recipe, columns_of
from voxlens.voxels.streamed._totals import Commit, Placement, RunningTotals, to_numpy
from voxlens.voxels.streamed._unfinished import Downsampled, Unfinished
from voxlens.voxels.streamed._value_counts import OtherValues, ValueCounts, chosen_values

# Hands the same clouds, each time that it is called, to the function that it is given.
Feed = Callable[[Callable[[PointCloud], object]], object]
# The table's own columns. Not being text, they are no attribute's name.
_COUNT, _SCORE = range(2)


class VoxelTable:
    """For clouds that were checked against `schema`. Not for several threads at once."""

    def __init__(self, call: Call, schema: PointCloud, recipe: Recipe) -> None:
        recipe.check_device(call.device)
        self.schema, self._recipe, self._reductions = schema, recipe, recipe.reductions(schema)
        self.dropped = 0
        # For keep="nearest": the keys of a first pass, and their centroids.
        self._first_pass: tuple[Store, Array] | None = None
        self._is_scattered = False
        self._value_counts: dict[str, ValueCounts] = {}
        columns: dict[Any, Any] = {_COUNT: ("sum", np.empty(0, np.int64))}
        for name, example in self._terms(schema).items():
            how = self._reductions[name].how
            if how == "mode" or (how != "first" and not is_numeric(example)):
                self._value_counts[name], how = ValueCounts(call, example), "first"
            columns[name] = _running(example, how)
        self._is_scored = recipe.keep not in ("centroid", "first")
        if self._is_scored:
            columns[_SCORE] = ("min", np.empty(0, schema.points.dtype))
        self.totals = RunningTotals(call, schema.points.shape[1], columns)

    def add(self, call: Call, cloud: PointCloud) -> None:
        # A key for each point means staging the whole table, so that must be small beside them.
        direct = self._is_scattered and len(self.totals) <= 2 * len(cloud)
        keys, finite = voxels_of(call, cloud, self._recipe, distinct=not direct)
        self._is_scattered = 3 * len(keys.keys) > len(finite)
        self._absorb(call, keys, None, self._terms(finite), {}, len(cloud) - len(finite))

    def add_all(self, call: Call, feed: Feed) -> None:
        """In two passes for `keep="nearest"`, which `add` alone cannot serve."""
        if self._recipe.keep == "nearest":
            recipe = self._recipe._replace(keep="centroid")
            first = VoxelTable(call, _with_digits(self.schema), recipe)
            feed(lambda cloud: first.add(call, _with_digits(cloud)))
            sums, counts = (first.totals.column(call, name) for name in ("digits", _COUNT))
            centroids = call.constant(sums.sum(axis=-1) / counts[:, None], self.schema.points.dtype)
            self._first_pass = first.totals.store, centroids
        feed(partial(self.add, call))

    def merge(self, call: Call, other: Unfinished, dropped: int = 0) -> None:
        keys = distinct_keys(call, other.keys)
        self._absorb(call, keys, other.counts, other.columns, other.others, dropped)

    def keys(self, call: Call) -> np.ndarray:
        return self.totals.keys(call)

    def counts(self, call: Call) -> np.ndarray:
        return self.totals.column(call, _COUNT)

    def export(self, call: Call) -> Unfinished:
        columns = {name: self.totals.column(call, name) for name in self._reductions}
        others = {name: counted.export(call) for name, counted in self._value_counts.items()}
        return Unfinished(self.keys(call), self.counts(call), columns, others)

    def finished(self, call: Call) -> Downsampled:
        """As `voxel_downsample` has it."""
        counts, arrays = self.counts(call), {}
        for name, reduction in self._reductions.items():
            values = self.totals.column(call, name)
            if counted := self._value_counts.get(name):
                values = chosen_values(values, counts, counted.export(call), reduction.how)
            elif reduction.how == "mean":
                values = reduction.mean(values, counts)
            arrays[name] = reduction.finished(values)
        crs, metadata = self.schema.crs, self.schema.metadata
        return Downsampled(PointCloud(arrays.pop(POINTS), arrays, crs, metadata=metadata), counts)

    def _terms(self, cloud: PointCloud) -> dict[str, np.ndarray]:
        columns = columns_of(cloud)
        return {name: each.terms(columns[name]) for name, each in self._reductions.items()}

    def _absorb(
        self,
        call: Call,
        keys: BatchKeys,
        counts: np.ndarray | None,
        columns: Mapping[str, np.ndarray],
        others: Mapping[str, OtherValues],
        dropped: int,
    ) -> None:
        count_dropped = partial(setattr, self, "dropped", self.dropped + dropped)
        if not len(keys.keys):
            return count_dropped()
        batch: dict[Any, Any] = {_COUNT: counts, **columns}
        if self._is_scored:
            batch[_SCORE] = self._scores(call, keys, columns[POINTS])

        def stage_more(placement: Placement) -> list[Commit]:
            commits = self._replacements(call, placement) if self._is_scored else []
            if self._value_counts:
                rows = placement.rows_of(call, placement.grouping.index)
                listed = call.read(rows)
            for name, counted in self._value_counts.items():
                stored = self.totals.array(placement.store, name)
                firsts = to_numpy(call, call.gather(stored, rows))
                commits += counted.stage(
                    call, listed, firsts, columns[name], counts, others.get(name)
                )
            return [*commits, count_dropped]

        self.totals.absorb(call, keys, batch, stage_more)

    def _scores(self, call: Call, keys: BatchKeys, points: np.ndarray) -> np.ndarray:
        """The point with the least is kept."""
        if self._first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        store, centroids = self._first_pass
        rows, found = (call.empty((len(keys.keys),), dtype) for dtype in (np.int32, bool))
        store.find(call, keys.keys, rows, found)
        rows = keys.for_rows(call, rows)
        taken, scores = call.take(Array.from_numpy(points)), call.empty(rows.shape, points.dtype)
        inputs = point_array(taken), rows, centroids
        call.run(kernels.centroid_distances, *inputs, scores)
        return to_numpy(call, scores)

    def _replacements(self, call: Call, placement: Placement) -> list[Commit]:
        """Each voxel's first best point in the batch replaces the stored one, if it is better."""
        grouping, scores = placement.grouping, placement.sources[_SCORE]
        assert scores is not None
        old = placement.staged(call, self.totals.array(placement.store, _SCORE))
        best = call.take(old, copy=True)
        grouping.combine(call, best, scores, "min")
        improved = call.constant(np.flatnonzero(call.read(best) < call.read(old)))
        if not len(improved):
            return []
        positions, index = call.empty(scores.shape, np.int32), grouping.index
        call.run(kernels.best_positions, scores, index, len(scores), best, positions)
        winners = call.gather(grouping.reduce(call, positions, "min", -1), improved)
        rows = placement.rows_of(call, improved)
        targets = {name: self.totals.array(placement.store, name) for name in self._reductions}
        return [
            partial(call.copy_rows, target, rows, placement.sources[name], winners)
            for name, target in targets.items()
        ]


def _with_digits(cloud: PointCloud) -> PointCloud:
    """Points on a lattice tie for nearest, so centroids must be `voxelize`'s to the last bit."""
    return PointCloud(cloud.points, {"digits": as_float_digits(cloud.points)})


def _running(example: np.ndarray, reduction: str) -> tuple[str, np.ndarray]:
    """The rule and dtype in which a reduction is kept until it is finished."""
    dtype = example.dtype.newbyteorder("=")
    if reduction in ("sum", "mean"):
        exact = dtype.kind in "biu"
        return "sum", example.astype(np.int64 if exact else np.result_type(dtype, np.float64))
    return reduction, example.astype(dtype if reduction == "first" else working_dtype(dtype))
