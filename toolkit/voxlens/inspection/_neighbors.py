"""One query's neighbours and blend, and how all queries fare."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxlens.inspection._comparison import Comparison, Fault, Rules, pieces
from voxlens.inspection._summaries import sample_rows, top_rows
from voxlens.neighbors import MOST_NEIGHBORS, NeighborIndex, interpolate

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
        rules: Rules = Rules(),  # noqa: B008 - it cannot change
    ) -> None:
        self.points, self.queries, self.values, self.rules = points, queries, values, rules
        self.index = NeighborIndex(points, splits=rules.splits, device=device)
        self.comparison = None if compare is None else self._compared(compare, rules)
        self.mismatches: list[int] = self.comparison.mismatches.tolist() if self.comparison else []
        self._reaches: dict[int, np.ndarray] = {}

    def nearest(
        self, rows: np.ndarray, k: int, rules: Rules | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `knn`, for some ascending queries."""
        _, query_splits, radius, exclude_self = rules or self.rules
        splits = None if query_splits is None else np.searchsorted(rows, query_splits)
        found = self.index.knn(self.queries[rows], k + exclude_self, splits=splits, radius=radius)
        if not exclude_self:
            return found
        # Among copies of a point, its own index need not come first, nor come at all.
        others = np.argsort(found[1] == rows[:, None], axis=1, kind="stable")[:, :k]
        return np.take_along_axis(found[0], others, 1), np.take_along_axis(found[1], others, 1)

    def blend(self, query: int, k: int) -> Blend:
        asked = self.queries[query : query + 1]
        distances, indices = (found[0] for found in self.nearest(np.array([query]), k))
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
        if not np.isfinite(self.queries[query]).all():
            return "it is not finite"
        within = f" within {self.rules.radius:g}" * (self.rules.radius < np.inf)
        where = " in its cloud" * (self.rules.splits is not None)
        return (
            f"there is no {'other ' * self.rules.exclude_self}finite point to find{within}{where}"
        )

    def sampled_reaches(self, k: int) -> np.ndarray:
        """The distance to the farthest of k neighbours, for a sample of the queries."""
        if k not in self._reaches:
            self._reaches[k] = self.reaches(sample_rows(len(self.queries), _MOST_SAMPLED), k)
        return self._reaches[k]

    def reaches(self, rows: np.ndarray, k: int) -> np.ndarray:
        """NaN for a query without neighbours."""
        found = (self.nearest(piece, k) for piece in pieces(rows, k))
        farthest = [np.fmax.reduce(np.where(i < 0, np.nan, d), axis=1) for d, i in found]
        return np.concatenate([np.empty(0), *farthest])

    def worst(self, k: int) -> list[int]:
        if self.comparison and self.mismatches:
            wrong = self.comparison.mismatches
            return wrong[top_rows(self.comparison.excess[wrong], _MOST_WORST)].tolist()
        return top_rows(self.scores(k), _MOST_WORST).tolist()

    def scores(self, k: int) -> np.ndarray:
        return self.reaches(np.arange(len(self.queries)), k)

    @cached_property
    def likely_cause(self) -> str:
        """Of the mismatches: `local` indices, `self` left out, `rounding`, a `batch`, or none."""
        assert self.comparison is not None
        theirs, rules = self.comparison.indices, self.rules
        if rules.splits is not None:
            starts = rules.splits[rules.clouds_of(np.arange(len(theirs)))][:, None]
            if not self._compared(np.where(theirs < 0, -1, theirs + starts), rules).faults.any():
                return "local"
        own = np.array_equal(self.points, self.queries, equal_nan=True)
        if own and not rules.exclude_self and theirs.shape[1] < MOST_NEIGHBORS:
            without = self._compared(theirs, rules._replace(exclude_self=True))
            if not without.faults.any():
                return "self"
        if self.comparison.faults.max() > Fault.TOO_FAR:
            return ""
        if self.comparison.is_within_rounding():
            return "rounding"
        return "batch" if rules.splits is None else ""

    def _compared(self, indices: np.ndarray, rules: Rules) -> Comparison:
        def exact(rows: np.ndarray, k: int) -> np.ndarray:
            return self.nearest(rows, k, rules)[1]

        return Comparison(self.points, self.queries, indices, rules, exact)
