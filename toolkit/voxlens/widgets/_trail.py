"""The way that "Next worst" has gone, which "Back" retraces."""

from collections.abc import Callable
from typing import NamedTuple


class _Visit(NamedTuple):
    query: int
    is_step: bool = False  # "Next worst" led to it


class Trail:
    """Holds queries and not ranks, so that it outlasts any change to the ranking.

    `ranking()` returns the worst queries as they are now, worst first.
    """

    def __init__(self, ranking: Callable[[], list[int]]) -> None:
        self._ranking = ranking
        self._visits = [_Visit(0)]

    @property
    def query(self) -> int:
        return self._visits[-1].query

    @property
    def can_go_back(self) -> bool:
        return len(self._visits) > 1

    @property
    def rank(self) -> int:
        """The query's place among the worst, from 1. It is 0 unless the steps led through all that
        are worse, so that a new ranking starts over."""
        if not self._visits[-1].is_step or self.query not in (worst := self._ranking()):
            return 0
        rank = worst.index(self.query) + 1
        return rank if {visit.query for visit in self._visits} >= set(worst[:rank]) else 0

    def step(self) -> None:
        if worst := self._ranking():
            self._visits.append(_Visit(worst[self.rank % len(worst)], is_step=True))

    def go_back(self) -> None:
        if self.can_go_back:
            self._visits.pop()

    def jump_to(self, query: int) -> None:
        """Follow a query that was chosen in another way. A step that it leaves stays behind it."""
        if query != self.query:
            if not self._visits[-1].is_step:
                self._visits.pop()
            self._visits.append(_Visit(query))

    def keep_below(self, count: int) -> None:
        """Forget the queries that no longer exist."""
        self._visits = [visit for visit in self._visits if visit.query < count] or [_Visit(0)]

    def clear(self) -> None:
        self._visits = [_Visit(self.query)]
