"""The voxels seen so far, on a device, with what it takes to finish each of them later."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce._grouping import working_dtype
from voxlens.runtime import Device, DeviceError
from voxlens.runtime._array import NO_INDICES, Array
from voxlens.runtime._call import Call
from voxlens.runtime._checks import point_array
from voxlens.streaming._partial import POINTS, Partial, columns_of, reductions
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._tally import Commit, Landing, Tally, to_numpy
from voxlens.streaming._votes import Dissent, Votes
from voxlens.voxels._attributes import is_numeric

_COUNT, _SCORE = "count", "score"


class VoxelTable:
    """For clouds that were checked against `schema`. Not for several threads at once.

    With `keep="nearest"`, `centroids` is the table of a first pass over the same points.
    """

    def __init__(
        self, call: Call, schema: PointCloud, recipe: Recipe, centroids: "VoxelTable | None" = None
    ) -> None:
        self._recipe = recipe
        self._votes: dict[str, Votes] = {}
        self._names = {name: f"column {name}" for name in columns_of(schema)}
        columns = {_COUNT: ("sum", np.empty(0, np.int64))}
        for name, reduction in reductions(schema, recipe).items():
            example = columns_of(schema)[name]
            if reduction == "mode" or (reduction != "first" and not is_numeric(example)):
                self._votes[name], reduction = Votes(call, example), "first"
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

    def add(self, call: Call, cloud: PointCloud) -> int:
        """Returns how many points were left out."""
        keys, finite = point_keys(call, cloud.points, self._recipe)
        columns = columns_of(cloud)
        if finite is not None:
            kept = to_numpy(call, finite)
            columns = {name: values.take(kept, axis=0) for name, values in columns.items()}
        self._absorb(call, keys, None, columns, {})
        return len(cloud) - len(keys)

    def merge(self, call: Call, other: Partial) -> None:
        self._absorb(call, call.take(Array.from_numpy(other.keys)), *other[1:])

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
        keys: Array,
        counts: np.ndarray | None,
        columns: Mapping[str, np.ndarray],
        dissent: Mapping[str, Dissent],
    ) -> None:
        if not len(keys):
            return
        batch = {_COUNT: counts} | {own: columns[name] for name, own in self._names.items()}
        if self._is_scored:
            batch[_SCORE] = self._scores(call, keys, columns[POINTS])

        def also(landing: Landing) -> list[Commit]:
            commits = self._replacements(landing) if self._is_scored else []
            rows = call.read(landing.rows) if self._votes else np.empty(0)
            for name, votes in self._votes.items():
                stored = self._tally.array(landing.store, self._names[name])
                firsts = to_numpy(call, call.gather(stored, landing.rows))
                commits += votes.stage(call, rows, firsts, columns[name], counts, dissent.get(name))
            return commits

        self._tally.absorb(call, keys, batch, also)

    def _scores(self, call: Call, keys: Array, points: np.ndarray) -> np.ndarray:
        """The point with the least is kept."""
        if self._first_pass is None:
            return points[:, 2] if self._recipe.keep == "lowest" else -points[:, 2]
        store, centroids = self._first_pass
        rows, found = call.empty((len(keys),), np.int32), call.empty((len(keys),), bool)
        store.find(call, keys, rows, found)
        taken, scores = call.take(Array.from_numpy(points)), call.empty(rows.shape, points.dtype)
        inputs = point_array(taken), rows.address, centroids.address
        call.run("centroid_distances", *inputs, scores.address)
        return to_numpy(call, scores)

    def _replacements(self, landing: Landing) -> list[Commit]:
        """Each voxel's first best point in the batch replaces the stored one, if it is better."""
        call, grouping, scores = landing.call, landing.grouping, landing.sources[_SCORE]
        assert scores is not None
        old = landing.touched_rows(self._tally.array(landing.store, _SCORE))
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
        rows = call.gather(landing.rows, winners)
        targets = {own: self._tally.array(landing.store, own) for own in self._names.values()}
        return [
            partial(call.copy_rows, target, rows, landing.sources[own], winners)
            for own, target in targets.items()
        ]

    def _centroids(self, call: Call, schema: PointCloud) -> Array:
        sums = self._tally.column(call, self._names[POINTS])
        return call.constant(sums / self.counts(call)[:, None], schema.points.dtype)


def check_device(device: Device, recipe: Recipe) -> None:
    if recipe.keep in ("centroid", "nearest") and not device.has_float64:
        raise DeviceError(f"{device} has no float64 to keep sums in; use device='cpu'")


def point_keys(call: Call, points: np.ndarray, recipe: Recipe) -> tuple[Array, Array | None]:
    """The keys of the finite points, and their positions unless they are all of them."""
    taken = call.take(Array.from_numpy(np.require(points, requirements="A")))
    lattice, count = recipe.lattice(points), len(points)
    keys, valid = call.empty(points.shape, np.int64), call.empty((count,), bool)
    outputs = keys.address, valid.address
    call.run("voxel_keys", point_array(taken), NO_INDICES, count, lattice, *outputs)
    if not len(call.positions(valid, False)):
        return keys, None
    call.run("check_key_range", point_array(taken), lattice)  # the other way not to be valid
    finite = call.positions(valid)
    return call.gather(keys, finite), finite


def _running(example: np.ndarray, reduction: str) -> tuple[str, np.ndarray]:
    """The rule and dtype in which a reduction is kept until it is finished."""
    dtype = example.dtype.newbyteorder("=")
    if reduction in ("sum", "mean"):
        exact = reduction == "sum" and dtype.kind in "biu"
        return "sum", example.astype(np.int64 if exact else np.result_type(dtype, np.float64))
    return reduction, example.astype(dtype if reduction == "first" else working_dtype(dtype))
