"""Voxels that may still receive points, as NumPy arrays: what is pickled, merged and shuffled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.voxels.streamed._value_counts import OtherValues


class Downsampled(NamedTuple):
    """A finished cloud, and the number of original points behind each of its points."""

    cloud: PointCloud
    counts: np.ndarray

    def totals(self) -> list[int]:
        """The numbers of points and of voxels."""
        return [int(self.counts.sum()), len(self.counts)]


class Unfinished(NamedTuple):
    """The running totals of some voxels, with one row for each.

    Attributes:
        keys: int64, the voxel of each row.
        counts: int64, the points behind each row.
        columns: the sum so far for a mean or a sum, the extreme so far for a min or a max, and
            otherwise the value of one point.
        others: for a column that is reduced by mode, the counts of the values that differ from the
            one in `columns`. For any other column that can miss values, the counts of those.
    """

    keys: np.ndarray
    counts: np.ndarray
    columns: dict[Any, np.ndarray]
    others: dict[str, OtherValues]

    def as_plain_data(self) -> tuple:
        """Only tuples, dicts and arrays, so that a pickle names no private class."""
        others = {name: tuple(each) for name, each in self.others.items()}
        return self.keys, self.counts, self.columns, others

    @classmethod
    def from_plain_data(cls, keys: Any, counts: Any, columns: Any, others: Any) -> "Unfinished":
        return cls(keys, counts, columns, {name: OtherValues(*v) for name, v in others.items()})

    @classmethod
    def concatenated(cls, parts: Sequence["Unfinished"]) -> "Unfinished":
        """The rows of all the parts. A voxel may have several, until a table merges them."""
        starts = np.cumsum([0, *(len(part.keys) for part in parts[:-1])])
        others = {}
        for name in parts[0].others:
            moved = (
                part.others[name]._replace(rows=part.others[name].rows + start)
                for part, start in zip(parts, starts, strict=True)
            )
            others[name] = OtherValues(*map(np.concatenate, zip(*moved, strict=True)))
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.counts for part in parts]),
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
            others,
        )

    def split(self, destinations: np.ndarray) -> Iterator[tuple[int, "Unfinished"]]:
        """Given a destination for each row, yield each destination with its rows, in order."""
        groups = group_positions(destinations)
        row_in_part = np.empty(len(destinations), np.int64)
        for rows in groups.values():
            row_in_part[rows] = np.arange(len(rows))
        groups_of_others = {
            name: group_positions(destinations[each.rows]) for name, each in self.others.items()
        }
        for destination, rows in groups.items():
            others = {}
            for name, each in self.others.items():
                part = each.subset(groups_of_others[name].get(destination, rows[:0]))
                others[name] = part._replace(rows=row_in_part[part.rows])
            columns = {name: values.take(rows, axis=0) for name, values in self.columns.items()}
            keys = self.keys.take(rows, axis=0)
            yield destination, Unfinished(keys, self.counts[rows], columns, others)


def group_positions(labels: np.ndarray) -> dict[int, np.ndarray]:
    """For each label, the positions at which it occurs. Labels and positions both ascend."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return {int(labels[rows[0]]): rows for rows in np.split(order, starts) if len(rows)}
