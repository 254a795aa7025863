"""Another library's neighbours, judged against the exact ones."""

import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from voxlens.neighbors import MOST_NEIGHBORS

_PIECE = 1 << 21  # the most neighbours that are held in memory at once


class Fault(enum.IntEnum):
    """Why a neighbour is wrong. A query's fault is the greatest of its neighbours'."""

    NONE = 0
    TOO_FAR = 1
    MISSING = 2
    REPEATED = 3
    BEYOND_RADIUS = 4
    ITSELF = 5
    OTHER_CLOUD = 6


class Rules(NamedTuple):
    """Which points a query may find. `splits` and `query_splits` are both set, or neither."""

    splits: np.ndarray | None = None
    query_splits: np.ndarray | None = None
    radius: float = np.inf
    exclude_self: bool = False

    @property
    def most_neighbors(self) -> int:
        """The greatest k. Leaving the query itself out takes a search for one more."""
        return MOST_NEIGHBORS - 1 if self.exclude_self else MOST_NEIGHBORS

    def clouds_of(self, queries: np.ndarray | int) -> np.ndarray:
        assert self.query_splits is not None
        return np.asarray(np.searchsorted(self.query_splits, queries, "right") - 1)


class Verdicts(NamedTuple):
    """The distance and fault of each neighbour, and by how much each query's are too far."""

    distances: np.ndarray
    faults: np.ndarray
    excess: np.ndarray


def pieces(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """Split queries into runs whose k neighbours each fit in memory."""
    step = _PIECE // k
    return (rows[start : start + step] for start in range(0, len(rows), step))


class Comparison:
    """Finds the faults in another library's `indices`. Their order and ties do not count.

    `exact(rows, k)` returns the right indices for some queries.
    """

    def __init__(
        self,
        points: np.ndarray,
        queries: np.ndarray,
        indices: np.ndarray,
        rules: Rules,
        exact: Callable[[np.ndarray, int], np.ndarray],
    ) -> None:
        self._points, self._queries, self._rules, self._exact = points, queries, rules, exact
        self.indices = indices
        self.faults, self.excess = np.zeros(len(queries), np.int8), np.zeros(len(queries))
        for rows in pieces(np.arange(len(queries)), indices.shape[1]):
            _, faults, self.excess[rows] = self.judge(rows)
            self.faults[rows] = faults.max(axis=1)
        self.mismatches = np.flatnonzero(self.faults)

    def judge(self, rows: np.ndarray) -> Verdicts:
        theirs, rules = self.indices[rows], self._rules
        squares, repeated = self._squares(rows, theirs), _repeats(theirs)
        # Distances that differ only by rounding count as equal, also when one is the radius.
        slack = 1 + 4 * float(np.finfo(np.result_type(self._points, self._queries)).eps)
        limit, found = rules.radius * rules.radius, np.isfinite(squares) & ~repeated

        # First find the neighbours that the rules forbid.
        faults = np.zeros(theirs.shape, np.int8)
        faults[found & (squares > limit * slack)] = Fault.BEYOND_RADIUS
        if rules.exclude_self:
            faults[found & (theirs == rows[:, None])] = Fault.ITSELF
        if rules.splits is not None:
            own = rules.clouds_of(rows)[:, None]
            strays = (theirs < rules.splits[own]) | (theirs >= rules.splits[own + 1])
            faults[found & strays] = Fault.OTHER_CLOUD
        forbidden = faults.any(axis=1)

        # Then compare the distances of the others with the exact ones, rank by rank.
        given = np.where(found & (faults == 0), squares, np.inf).clip(max=limit)
        exact = self._squares(rows, self._exact(rows, theirs.shape[1])).clip(max=limit)
        ranked = np.sort(given, axis=1)
        farther = ranked > exact * slack
        gaps = np.subtract(ranked**0.5, exact**0.5, np.zeros(farther.shape), where=farther)
        excess = gaps.max(axis=1)
        blamed = given > exact[:, -1:] * slack
        # Where a nearer point was passed over, the farthest has taken its place.
        passed_over = farther.any(axis=1) & ~blamed.any(axis=1) & ~forbidden
        blamed |= passed_over[:, None] & (given == ranked[:, -1:])
        lacking = np.where(repeated & np.isfinite(squares), Fault.REPEATED, Fault.MISSING)
        faults = np.where(blamed & (faults == 0), np.where(found, Fault.TOO_FAR, lacking), faults)
        return Verdicts(np.sqrt(squares), faults, np.where(forbidden, np.inf, excess))

    def is_within_rounding(self) -> bool:
        """Return whether expanding the squared distances in float32 could cause every mismatch."""
        lengths = np.square(self._queries[self.mismatches], dtype=np.float64).sum(axis=1)
        return bool((self.excess[self.mismatches] ** 2 <= 4 * np.finfo("f").eps * lengths).all())

    def _squares(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return squared distances, with inf for padding."""
        real = (indices >= 0) & (indices < len(self._points))
        squares = np.full(indices.shape, np.inf)
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = self._points[indices[real]] - self._queries[rows[np.nonzero(real)[0]]]
            squares[real] = np.square(offsets).sum(axis=1)
        return np.where(np.isnan(squares), np.inf, squares)


def _repeats(indices: np.ndarray) -> np.ndarray:
    """Return a mask of the indices that appear earlier in the same row."""
    order = np.argsort(indices, axis=1, kind="stable")
    repeated = np.zeros(indices.shape, bool)
    ranked = np.take_along_axis(indices, order, axis=1)
    np.put_along_axis(repeated, order[:, 1:], ranked[:, 1:] == ranked[:, :-1], axis=1)
    return repeated
