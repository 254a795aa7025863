"""Voxels that may still receive points, as NumPy arrays: what is pickled, merged and shuffled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.voxels.streamed._value_counts import OtherValues


class Downsampled(NamedTuple):
    cloud: PointCloud
    counts: np.ndarray

    def totals(self) -> list[int]:
        """The numbers of points and of voxels."""
        return [int(self.counts.sum()), len(self.counts)]


class Unfinished(NamedTuple):
    """One row for each voxel.

    Attributes:
        keys: int64.
        counts: int64, the points behind each row.
        columns: sums for means and sums, the extreme so far for min and max, else a point's value.
        others: for each column that goes by mode, the values that differ from that one.
            For any other that may miss values, how many are missing.
    """

    keys: np.ndarray
    counts: np.ndarray
    columns: dict[Any, np.ndarray]
    others: dict[str, OtherValues]

    def as_plain_data(self) -> tuple:
        return *self[:3], {name: tuple(each) for name, each in self.others.items()}

    @classmethod
    def from_plain_data(cls, keys: Any, counts: Any, columns: Any, others: Any) -> "Unfinished":
        return cls(keys, counts, columns, {name: OtherValues(*v) for name, v in others.items()})

    @classmethod
    def concatenated(cls, parts: Sequence["Unfinished"]) -> "Unfinished":
        """A voxel may then have several rows, until they are merged into a table."""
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
        """Each destination that occurs, with its rows in their order."""
        groups = group_positions(destinations)
        place = np.empty(len(destinations), np.int64)
        for rows in groups.values():
            place[rows] = np.arange(len(rows))
        votes = {
            name: group_positions(destinations[each.rows]) for name, each in self.others.items()
        }
        for destination, rows in groups.items():
            others = {}
            for name, each in self.others.items():
                part = each.subset(votes[name].get(destination, rows[:0]))
                others[name] = part._replace(rows=place[part.rows])
            columns = {name: values.take(rows, axis=0) for name, values in self.columns.items()}
            keys = self.keys.take(rows, axis=0)
            yield destination, Unfinished(keys, self.counts[rows], columns, others)


def group_positions(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Where each label occurs, in ascending order."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return {int(labels[rows[0]]): rows for rows in np.split(order, starts) if len(rows)}
