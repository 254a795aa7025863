"""The voxels seen so far, on a device, with what it takes to finish each of them later."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce import working_dtype
from voxlens.runtime import Array, Call, Device, DeviceError, point_array
from voxlens.streaming._batch_keys import BatchKeys, distinct_keys, distinct_voxels, each_voxel
from voxlens.streaming._partial import POINTS, Partial, columns_of, reductions
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._tally import Commit, Landing, Tally, to_numpy
from voxlens.streaming._votes import Dissent, Votes
from voxlens.voxels import as_digits, as_float_digits, is_numeric, needs_digits

_COUNT, _SCORE, _DIGITS = "count", "score", "digits"


class VoxelTable:
    """For clouds that were checked against `schema`. Not for several threads at once.

    With `keep="nearest"`, `centroids` has had the same points, as `for_first_pass` gives them.
    """

    def __init__(
        self, call: Call, schema: PointCloud, recipe: Recipe, centroids: "VoxelTable | None" = None
    ) -> None:
        self._recipe = recipe
        self.dropped = 0
        self._is_scattered = False
        self._votes: dict[str, Votes] = {}
        self._in_digits: list[str] = []
        self._names = {name: f"column {name}" for name in columns_of(schema)}
        columns = {_COUNT: ("sum", np.empty(0, np.int64))}
        for name, reduction in reductions(schema, recipe).items():
            example = columns_of(schema)[name]
            if reduction == "mode" or (reduction != "first" and not is_numeric(example)):
                self._votes[name], reduction = Votes(call, example), "first"
            if needs_digits(example, reduction):
                self._in_digits.append(name)
                example = as_digits(example)
            columns[self._names[name]] = _running(example, reduction)
        self._is_scored = recipe.keep not in ("centroid", "first")
        if self._is_scored:
            columns[_SCORE] = ("min", np.empty(0, schema.points.dtype))
        self._tally = Tally(call, schema.points.shape[1], columns)
        self._first_pass = None
        if centroids is not None:
            self._first_pass = centroids._tally.store, centroids._centroids(call, schema)

    def __len__(self) -> int:
        return len(self._tally)

    def add(self, call: Call, cloud: PointCloud) -> None:
        # A key for each point means staging the whole table, so that must be small beside them.
        direct = self._is_scattered and len(self) <= 2 * len(cloud)
        keys, finite = (each_voxel if direct else distinct_voxels)(call, cloud, self._recipe)
        self._is_scattered = 3 * len(keys.keys) > len(finite)
        columns = columns_of(finite) | {name: as_digits(finite[name]) for name in self._in_digits}
        self._absorb(call, keys, None, columns, {}, len(cloud) - len(finite))

    def merge(self, call: Call, other: Partial, dropped: int = 0) -> None:
        self._absorb(call, distinct_keys(call, other.keys), *other[1:], dropped)

    def keys(self, call: Call) -> np.ndarray:
        return self._tally.keys(call)

    def counts(self, call: Call) -> np.ndarray:
        return self._tally.column(call, _COUNT)

    def export(self, call: Call) -> Partial:
        columns = {name: self._tally.column(call, own) for name, own in self._names.items()}
        dissent = {name: votes.export(call) for name, votes in self._votes.items()}
        return Partial(self.keys(call), self.counts(call), columns, dissent)

    def _absorb(
        self,
        call: Call,
        keys: BatchKeys,
        counts: np.ndarray | None,
        columns: Mapping[str, np.ndarray],
        dissent: Mapping[str, Dissent],
        dropped: int,
    ) -> None:
        count_dropped = partial(setattr, self, "dropped", self.dropped + dropped)
        if not len(keys.keys):
            return count_dropped()
        batch = {_COUNT: counts} | {own: columns[name] for name, own in self._names.items()}
        if self._is_scored:
            batch[_SCORE] = self._scores(call, keys, columns[POINTS])

        def also(landing: Landing) -> list[Commit]:
            commits = self._replacements(call, landing) if self._is_scored else []
            if self._votes:
                rows = landing.rows_of(call, landing.grouping.index)
                listed = call.read(rows)
            for name, votes in self._votes.items():
                stored = self._tally.array(landing.store, self._names[name])
                firsts = to_numpy(call, call.gather(stored, rows))
                commits += votes.stage(
                    call, listed, firsts, columns[name], counts, dissent.get(name)
                )
            return [*commits, count_dropped]

        self._tally.absorb(call, keys, batch, also)

    def _scores(self, call: Call, keys: BatchKeys, points: np.ndarray) -> np.ndarray:
        """The point with the least is kept."""
        if self._first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        store, centroids = self._first_pass
        rows, found = (call.empty((len(keys.keys),), dtype) for dtype in (np.int32, bool))
        store.find(call, keys.keys, rows, found)
        rows = keys.for_rows(call, rows)
        taken, scores = call.take(Array.from_numpy(points)), call.empty(rows.shape, points.dtype)
        inputs = point_array(taken), rows.address, centroids.address
        call.run("centroid_distances", *inputs, scores.address)
        return to_numpy(call, scores)

    def _replacements(self, call: Call, landing: Landing) -> list[Commit]:
        """Each voxel's first best point in the batch replaces the stored one, if it is better."""
        grouping, scores = landing.grouping, landing.sources[_SCORE]
        assert scores is not None
        old = landing.staged(call, self._tally.array(landing.store, _SCORE))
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
        rows = landing.rows_of(call, improved)
        targets = {own: self._tally.array(landing.store, own) for own in self._names.values()}
        return [
            partial(call.copy_rows, target, rows, landing.sources[own], winners)
            for own, target in targets.items()
        ]

    def _centroids(self, call: Call, schema: PointCloud) -> Array:
        sums = self._tally.column(call, self._names[_DIGITS]).sum(axis=-1)
        return call.constant(sums / self.counts(call)[:, None], schema.points.dtype)


def for_first_pass(cloud: PointCloud) -> PointCloud:
    """Points on a lattice tie for nearest, so centroids must be `voxelize`'s to the last bit."""
    return PointCloud(cloud.points, {_DIGITS: as_float_digits(cloud.points)})


def check_device(device: Device, recipe: Recipe) -> None:
    if recipe.keep in ("centroid", "nearest") and not device.has_float64:
        raise DeviceError(f"{device} has no float64 to keep sums in; use device='cpu'")


def _running(example: np.ndarray, reduction: str) -> tuple[str, np.ndarray]:
    """The rule and dtype in which a reduction is kept until it is finished."""
    dtype = example.dtype.newbyteorder("=")
    if reduction in ("sum", "mean"):
        exact = dtype.kind in "biu"
        return "sum", example.astype(np.int64 if exact else np.result_type(dtype, np.float64))
    return reduction, example.astype(dtype if reduction == "first" else working_dtype(dtype))
