"""One query's neighbours and blend, and a ranking of all queries."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxlens.display import sample_rows
from voxlens.inspection._comparison import Comparison, Fault, Rules, pieces
from voxlens.inspection._summaries import top_rows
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
    """A search of queries among points, which may have values and another library's result."""

    worst_means = "farthest from its neighbours"  # completes "The worst query is the one"
    is_blended, has_labels = True, False

    def __init__(
        self,
        points: np.ndarray,
        queries: np.ndarray,
        values: np.ndarray | None = None,
        compare: np.ndarray | None = None,
        device: Any = None,
        rules: Rules = Rules(),  # noqa: B008 - a tuple is immutable
    ) -> None:
        self.points, self.queries, self.values, self.rules = points, queries, values, rules
        self.index = NeighborIndex(points, splits=rules.splits, device=device)
        self.comparison = None if compare is None else self._compared(compare, rules)
        self.mismatches: list[int] = self.comparison.mismatches.tolist() if self.comparison else []
        self._reaches: dict[int, np.ndarray] = {}

    def nearest(
        self, rows: np.ndarray, k: int, rules: Rules | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices of `knn` for some queries, given in ascending order."""
        _, query_splits, radius, exclude_self = rules or self.rules
        splits = None if query_splits is None else np.searchsorted(rows, query_splits)
        searched = k + 1 if exclude_self else k
        found = self.index.knn(self.queries[rows], searched, splits=splits, radius=radius)
        if not exclude_self:
            return found
        # If a point has copies, its own index may come at any rank, or not at all.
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

        # Blending the identity matrix gives exactly the weights that the kernel uses.
        weights[: len(rows)] = blended(np.eye(len(rows)))
        value = None if self.values is None else blended(self.values[rows])
        return Blend(indices, distances, weights, value)

    def truth(self, query: int) -> np.ndarray | None:
        """Return what the blend should have been, where that is known."""
        return None

    def why_alone(self, query: int) -> str:
        """Say why a query has no neighbours."""
        if not np.isfinite(self.queries[query]).all():
            return "it is not finite"
        point = "other finite point" if self.rules.exclude_self else "finite point"
        reason = f"there is no {point} to find"
        if self.rules.radius < np.inf:
            reason += f" within {self.rules.radius:g}"
        if self.rules.splits is not None:
            reason += " in its cloud"
        return reason

    def sampled_reaches(self, k: int) -> np.ndarray:
        """Return `reaches` for a sample of the queries."""
        if k not in self._reaches:
            self._reaches[k] = self.reaches(sample_rows(len(self.queries), _MOST_SAMPLED), k)
        return self._reaches[k]

    def reaches(self, rows: np.ndarray, k: int) -> np.ndarray:
        """Return each query's distance to the farthest of its k neighbours, or NaN without any."""
        found = (self.nearest(piece, k) for piece in pieces(rows, k))
        farthest = [np.fmax.reduce(np.where(i < 0, np.nan, d), axis=1) for d, i in found]
        return np.concatenate([np.empty(0), *farthest])

    def worst(self, k: int) -> list[int]:
        if self.comparison and self.mismatches:
            wrong = self.comparison.mismatches
            return wrong[top_rows(self.comparison.excess[wrong], _MOST_WORST)].tolist()
        return top_rows(self.scores(k), _MOST_WORST).tolist()

    def scores(self, k: int) -> np.ndarray:
        """Return how bad each query is. `worst` ranks by this if there are no mismatches."""
        return self.reaches(np.arange(len(self.queries)), k)

    @cached_property
    def likely_cause(self) -> str:
        """A mistake that would explain all the mismatches, or "" if none does.

        "local": the indices count within each cloud. "self": each query itself was left out.
        "rounding": the distances were expanded in float32. "batch": the arrays may hold several
        clouds.
        """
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
