"""Voxels that may still receive points, as NumPy arrays: what is pickled, merged and shuffled."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce import result_dtype
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._votes import Dissent, elected
from voxlens.voxels import finished, is_numeric, mean_of_digits, needs_digits, reductions_for

# Columns go by their attribute's name, and no attribute has this one.
POINTS = ""


class Partial(NamedTuple):
    """One row for each voxel.

    Attributes:
        keys: int64.
        counts: int64, the points behind each row.
        columns: sums for means and sums, the extreme so far for min and max, else a point's value.
        dissent: for each column that goes by vote, the values that differ from that one.
    """

    keys: np.ndarray
    counts: np.ndarray
    columns: dict[str, np.ndarray]
    dissent: dict[str, Dissent]

    @classmethod
    def concatenated(cls, parts: Sequence["Partial"]) -> "Partial":
        """A voxel may then have several rows, until they are merged into a table."""
        starts = np.cumsum([0, *(len(part.keys) for part in parts[:-1])])
        dissent = {}
        for name in parts[0].dissent:
            moved = (
                part.dissent[name]._replace(rows=part.dissent[name].rows + start)
                for part, start in zip(parts, starts, strict=True)
            )
            dissent[name] = Dissent(*map(np.concatenate, zip(*moved, strict=True)))
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.counts for part in parts]),
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
            dissent,
        )

    def split(self, destinations: np.ndarray) -> Iterator[tuple[int, "Partial"]]:
        """Each destination that occurs, with its rows in their order."""
        groups = group_positions(destinations)
        place = np.empty(len(destinations), np.int64)
        for rows in groups.values():
            place[rows] = np.arange(len(rows))
        votes = {
            name: group_positions(destinations[each.rows]) for name, each in self.dissent.items()
        }
        for destination, rows in groups.items():
            dissent = {}
            for name, each in self.dissent.items():
                part = each.subset(votes[name].get(destination, rows[:0]))
                dissent[name] = part._replace(rows=place[part.rows])
            columns = {name: values.take(rows, axis=0) for name, values in self.columns.items()}
            keys = self.keys.take(rows, axis=0)
            yield destination, Partial(keys, self.counts[rows], columns, dissent)

    def finished(self, schema: PointCloud, recipe: Recipe) -> PointCloud:
        """As `voxel_downsample` has it. Rows must be distinct voxels; the columns are used up."""
        originals, arrays = columns_of(schema), {}
        for name, reduction in reductions(schema, recipe).items():
            values, original = self.columns.pop(name), originals[name]
            counts = self.counts.reshape(-1, *[1] * (original.ndim - 1))
            if needs_digits(original, reduction):
                arrays[name] = mean_of_digits(values, counts, original.dtype)
                continue
            if name in self.dissent:
                values = elected(values, self.counts, self.dissent[name], reduction)
            elif reduction == "mean":
                values = values / counts
            numeric = is_numeric(values)
            arrays[name] = finished(name, reduction, values, original.dtype) if numeric else values
        return PointCloud(arrays.pop(POINTS), arrays, schema.crs, metadata=schema.metadata)


def columns_of(cloud: PointCloud) -> dict[str, np.ndarray]:
    return {POINTS: cloud.points} | cloud.attributes


def reductions(schema: PointCloud, recipe: Recipe) -> dict[str, str]:
    """By column. A whole point is kept as the first is, and then perhaps replaced by a better."""
    if recipe.keep != "centroid":
        if schema.points.shape[1] == 2 and recipe.keep in ("lowest", "highest"):
            raise ValueError(f"keep is {recipe.keep!r}, but two-dimensional points have no z")
        return dict.fromkeys(columns_of(schema), "first")
    chosen = reductions_for(schema.attributes, recipe.reduce)
    for name, reduction in chosen.items():
        if is_numeric(schema[name]):
            result_dtype(schema[name].dtype, reduction)  # refuses to order complex numbers
    return {POINTS: "mean"} | chosen


def group_positions(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Where each label occurs, in ascending order."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return {int(labels[rows[0]]): rows for rows in np.split(order, starts) if len(rows)}
