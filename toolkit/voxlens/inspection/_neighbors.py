"""One query's neighbours and blend, and how all queries fare."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.inspection._summaries import sample_rows, top_rows
from voxlens.neighbors import MOST_NEIGHBORS, NeighborIndex, interpolate
from voxlens.runtime import describe_points, to_numpy

_PIECE = 1 << 21  # neighbours held at once
_MOST_SAMPLED = 20_000
_MOST_WORST = 100


class Blend(NamedTuple):
    """`indices`, `distances` and `weights` have k entries, padded as `knn` pads them."""

    indices: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    value: np.ndarray | None


class NeighborSearch:
    """One batch of points, queries, the points' values and another library's indices."""

    worst_means = "farthest from its neighbours"
    is_blended, has_labels = True, False

    def __init__(
        self,
        points: np.ndarray,
        queries: np.ndarray,
        values: np.ndarray | None = None,
        compare: np.ndarray | None = None,
        device: Any = None,
    ) -> None:
        self.points, self.queries, self.values, self.compare = points, queries, values, compare
        self.index = NeighborIndex(points, device=device)
        self._reaches: dict[int, np.ndarray] = {}

    def blend(self, query: int, k: int) -> Blend:
        asked = self.queries[query : query + 1]
        distances, indices = (found[0] for found in self.index.knn(asked, k))
        rows, weights = indices[indices >= 0], np.zeros(k)
        if not len(rows):
            return Blend(indices, distances, weights, None)

        if self.values is not None and not self.is_blended:
            weights[0] = 1
            return Blend(indices, distances, weights, self.values[rows[0]])

        def blended(values: np.ndarray) -> np.ndarray:
            return interpolate(self.points[rows], values, asked, k, device=self.index.device)[0]

        # Blending the identity gives the very weights that the kernel uses.
        weights[: len(rows)] = blended(np.eye(len(rows)))
        value = None if self.values is None else blended(self.values[rows])
        return Blend(indices, distances, weights, value)

    def truth(self, query: int) -> np.ndarray | None:
        """What the blend should have been, where that is known."""
        return None

    def why_alone(self, query: int) -> str:
        """Why a query has no neighbours."""
        finite = np.isfinite(self.queries[query]).all()
        return "there is no finite point to find" if finite else "it is not finite"

    def sampled_reaches(self, k: int) -> np.ndarray:
        """The distance to the farthest of k neighbours, for a sample of the queries."""
        if k not in self._reaches:
            rows = sample_rows(len(self.queries), _MOST_SAMPLED)
            self._reaches[k] = self.reaches(self.queries[rows], k)
        return self._reaches[k]

    def reaches(self, queries: np.ndarray, k: int) -> np.ndarray:
        """NaN for a query without neighbours."""
        farthest = np.empty(len(queries))
        for rows in _pieces(len(queries), k):
            distances, indices = self.index.knn(queries[rows], k)
            farthest[rows] = np.fmax.reduce(np.where(indices < 0, np.nan, distances), axis=1)
        return farthest

    def worst(self, k: int) -> list[int]:
        if self.mismatches:
            return top_rows(np.where(self._excess > 0, self._excess, np.nan), _MOST_WORST).tolist()
        return top_rows(self.scores(k), _MOST_WORST).tolist()

    def scores(self, k: int) -> np.ndarray:
        return self.reaches(self.queries, k)

    @cached_property
    def mismatches(self) -> list[int]:
        return [] if self.compare is None else np.flatnonzero(self._excess > 0).tolist()

    def their_neighbors(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """The compared indices' distances, and which of them are not among the nearest."""
        assert self.compare is not None
        rows = slice(query, query + 1)
        theirs, exact = (squares[0] for squares in self._compared(rows))
        wrong = theirs > exact[-1] * self._tolerance
        if self._excess[query] > 0 and not wrong.any():  # a nearer point was passed over
            wrong = theirs == theirs.max()
        return np.sqrt(theirs), wrong

    @property
    def _tolerance(self) -> float:
        """Distances that differ only by rounding are ties."""
        return 1 + 4 * float(np.finfo(np.result_type(self.points, self.queries)).eps)

    @cached_property
    def _excess(self) -> np.ndarray:
        """By how much each query's compared neighbours are too far, in whatever order they come."""
        assert self.compare is not None
        excess = np.zeros(len(self.queries))
        for rows in _pieces(*self.compare.shape):
            theirs, exact = self._compared(rows)
            theirs.sort(axis=1)
            wrong = theirs > exact * self._tolerance
            gaps = np.subtract(theirs**0.5, exact**0.5, np.zeros(wrong.shape), where=wrong)
            excess[rows] = gaps.max(axis=1)
        return excess

    def _compared(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        assert self.compare is not None
        asked, theirs = self.queries[rows], self.compare[rows]
        exact = self.index.knn(asked, theirs.shape[1])[1]
        return self._squares(asked, theirs), self._squares(asked, exact)

    def _squares(self, queries: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Squared distances: inf for padding, and for an index that the row has given before."""
        order = np.argsort(indices, axis=1, kind="stable")
        repeated = np.zeros(indices.shape, bool)
        ranked = np.take_along_axis(indices, order, axis=1)
        np.put_along_axis(repeated, order[:, 1:], ranked[:, 1:] == ranked[:, :-1], axis=1)
        real = (indices >= 0) & (indices < len(self.points)) & ~repeated
        squares = np.full(indices.shape, np.inf)
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = self.points[indices[real]] - queries[np.nonzero(real)[0]]
            squares[real] = np.square(offsets).sum(axis=1)
        return np.where(np.isnan(squares), np.inf, squares)


def _pieces(count: int, k: int) -> Iterator[slice]:
    step = _PIECE // k
    return (slice(start, start + step) for start in range(0, count, step))


def batch_searches(
    points: Any, queries: Any, values: Any, compare: Any, device: Any
) -> list[Callable[[], NeighborSearch]]:
    """A user's arrays, checked and copied. Calling an entry makes that batch's search."""
    points, queries = to_numpy(points, "points"), to_numpy(queries, "queries")
    batched = points.ndim == 3
    dims = describe_points(points, "points", batched=batched).shape[-1]
    describe_points(queries, "queries", batched=batched, dims=dims)
    if batched and len(queries) != len(points):
        raise ValueError(f"queries has {len(queries)} batches, but points has {len(points)}")
    if not queries.size:
        raise ValueError(f"queries has shape {queries.shape}; expected at least one query")
    values = None if values is None else _checked_values(values, points.shape[:-1])
    compare = None if compare is None else _checked_compare(compare, queries.shape[:-1])

    def later(batch: int) -> Callable[[], NeighborSearch]:
        own: list[Any] = [
            None if array is None else np.array(array[batch] if batched else array, order="C")
            for array in (points, queries, values, compare)
        ]
        coordinates = PointCloud(own[0]).points, PointCloud(own[1]).points
        return partial(NeighborSearch, *coordinates, own[2], own[3], device)

    return [later(batch) for batch in range(len(points) if batched else 1)]


def _checked_values(values: Any, rows: tuple[int, ...]) -> np.ndarray:
    values = to_numpy(values, "values")
    if values.dtype.kind not in "biuf":
        raise TypeError(f"values has dtype {values.dtype}; expected real numbers")
    if values.shape[: len(rows)] == rows:
        return values
    if len(rows) == 2 and values.ndim == 3 and values.shape[::2] == rows:
        return values.transpose(0, 2, 1)  # PointNet++'s (B, C, M)
    raise ValueError(f"values has shape {values.shape}; expected {rows} first, a row a point")


def _checked_compare(compare: Any, rows: tuple[int, ...]) -> np.ndarray:
    compare = to_numpy(compare, "compare")
    if compare.dtype.kind not in "iu":
        raise TypeError(f"compare has dtype {compare.dtype}; expected integer indices")
    if compare.shape == rows:
        compare = compare[..., None]
    if compare.shape[:-1] != rows or not 1 <= compare.shape[-1] <= MOST_NEIGHBORS:
        raise ValueError(
            f"compare has shape {compare.shape}; expected {rows} and then k, "
            f"from 1 to {MOST_NEIGHBORS}"
        )
    return compare.astype(np.int64)
