"""The voxels seen so far, on a device, with what it takes to finish each of them later."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce import working_dtype
from voxlens.runtime import Array, Call, point_array
from voxlens.voxels._reduction import is_numeric
from voxlens.voxels.accumulator._batch_keys import BatchKeys, distinct_keys, voxels_of
from voxlens.voxels.accumulator._recipe import POINTS, Recipe, columns_of
from voxlens.voxels.accumulator._totals import Commit, Placement, RunningTotals, to_numpy
from voxlens.voxels.accumulator._unfinished import Unfinished
from voxlens.voxels.accumulator._value_counts import OtherValues, ValueCounts

# The table's own columns. Not being text, they are no attribute's name.
_COUNT, _SCORE = range(2)


class VoxelTable:
    """For clouds that were checked against `schema`. Not for several threads at once."""

    def __init__(self, call: Call, schema: PointCloud, recipe: Recipe) -> None:
        self._recipe, self._reductions = recipe, recipe.reductions(schema)
        self.dropped = 0
        # For keep="nearest": a table that has had the same points, and its rows' centroids.
        self.first_pass: tuple[VoxelTable, Array] | None = None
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
        self._totals = RunningTotals(call, schema.points.shape[1], columns)

    def __len__(self) -> int:
        return len(self._totals)

    def add(self, call: Call, cloud: PointCloud) -> None:
        # A key for each point means staging the whole table, so that must be small beside them.
        direct = self._is_scattered and len(self) <= 2 * len(cloud)
        keys, finite = voxels_of(call, cloud, self._recipe, distinct=not direct)
        self._is_scattered = 3 * len(keys.keys) > len(finite)
        self._absorb(call, keys, None, self._terms(finite), {}, len(cloud) - len(finite))

    def merge(self, call: Call, other: Unfinished, dropped: int = 0) -> None:
        self._absorb(call, distinct_keys(call, other.keys), *other[1:], dropped)

    def keys(self, call: Call) -> np.ndarray:
        return self._totals.keys(call)

    def counts(self, call: Call) -> np.ndarray:
        return self._totals.column(call, _COUNT)

    def column(self, call: Call, name: str) -> np.ndarray:
        return self._totals.column(call, name)

    def export(self, call: Call) -> Unfinished:
        columns = {name: self.column(call, name) for name in self._reductions}
        others = {name: counted.export(call) for name, counted in self._value_counts.items()}
        return Unfinished(self.keys(call), self.counts(call), columns, others)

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
                stored = self._totals.array(placement.store, name)
                firsts = to_numpy(call, call.gather(stored, rows))
                commits += counted.stage(
                    call, listed, firsts, columns[name], counts, others.get(name)
                )
            return [*commits, count_dropped]

        self._totals.absorb(call, keys, batch, stage_more)

    def _scores(self, call: Call, keys: BatchKeys, points: np.ndarray) -> np.ndarray:
        """The point with the least is kept."""
        if self.first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        table, centroids = self.first_pass
        rows, found = (call.empty((len(keys.keys),), dtype) for dtype in (np.int32, bool))
        table._totals.store.find(call, keys.keys, rows, found)
        rows = keys.for_rows(call, rows)
        taken, scores = call.take(Array.from_numpy(points)), call.empty(rows.shape, points.dtype)
        inputs = point_array(taken), rows.address, centroids.address
        call.run("centroid_distances", *inputs, scores.address)
        return to_numpy(call, scores)

    def _replacements(self, call: Call, placement: Placement) -> list[Commit]:
        """Each voxel's first best point in the batch replaces the stored one, if it is better."""
        grouping, scores = placement.grouping, placement.sources[_SCORE]
        assert scores is not None
        old = placement.staged(call, self._totals.array(placement.store, _SCORE))
        best = call.take(old, copy=True)
        grouping.combine(call, best, scores, "min")
        improved = call.constant(np.flatnonzero(call.read(best) < call.read(old)))
        if not len(improved):
            return []
        positions, index = call.empty(scores.shape, np.int32), grouping.index.address
        call.run(
            "best_positions", scores.typed, index, len(scores), best.address, positions.address
        )
        winners = call.gather(grouping.reduce(call, positions, "min", -1), improved)
        rows = placement.rows_of(call, improved)
        targets = {name: self._totals.array(placement.store, name) for name in self._reductions}
        return [
            partial(call.copy_rows, target, rows, placement.sources[name], winners)
            for name, target in targets.items()
        ]


def _running(example: np.ndarray, reduction: str) -> tuple[str, np.ndarray]:
    """The rule and dtype in which a reduction is kept until it is finished."""
    dtype = example.dtype.newbyteorder("=")
    if reduction in ("sum", "mean"):
        exact = dtype.kind in "biu"
        return "sum", example.astype(np.int64 if exact else np.result_type(dtype, np.float64))
    return reduction, example.astype(dtype if reduction == "first" else working_dtype(dtype))
