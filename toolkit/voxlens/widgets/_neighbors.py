"""Where did this value come from?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens import plot
from voxlens.cloud import axis_units, warn_of_units
from voxlens.inspection import NeighborSearch, batch_searches
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.plot import Coloring, color_points, verdicts
from voxlens.runtime import whole_number
from voxlens.widgets._html import row, styled
from voxlens.widgets._neighbor_text import Names, answer, details
from voxlens.widgets._notices import OutOfRange, refusing
from voxlens.widgets._panel import Chart, Panel, Tab
from voxlens.widgets._scene import Scene

_SLIDER_K = 16


class NeighborInspector(Panel):
    """Where did this value come from? Shows a query's neighbours, weights and blend, in 3-D.

    Args:
        points: (n, 3), (n, 2), a `PointCloud`, or batched as (B, n, 3).
        queries: likewise.
        values: a row for each point. Batched features may also be (B, C, n), as in `vx.ops`.
        compare: (queries, k) or (B, queries, k) indices that another library found.
        device: where to search.

    Attributes:
        query: the index of the query shown.
        k: neighbours to blend, up to 256. At first 3, or as many as `compare` has.
        batch: which batch is shown.
        indices: (k,), as `knn` gives them. Read-only, as are the rest.
        distances: (k,).
        weights: (k,), as `interpolate` uses them.
        value: the blend, or None.
        mismatches: the queries of this batch for which `compare` has not the nearest points.
            Their order does not count, nor does the choice among points that are equally far.

    >>> inspector = vx.widgets.NeighborInspector([[0, 0], [4, 0]], [[1, 0]], compare=[[1]])
    >>> inspector.indices, inspector.mismatches
    (array([0], dtype=int32), [0])
    """

    query = t.Any(0)
    k = t.Any(3)
    batch = t.Any(0)
    indices = t.Any(read_only=True)
    distances = t.Any(read_only=True)
    weights = t.Any(read_only=True)
    value = t.Any(read_only=True)
    mismatches: t.List[int] = t.List(read_only=True)

    def __init__(
        self,
        points: Any,
        queries: Any,
        values: Any = None,
        *,
        compare: Any = None,
        device: Any = None,
    ) -> None:
        self._given = points, queries, values, compare, device
        self._batches = batch_searches(*self._given)
        search = self._batches[0]()
        self._build(Names(units=axis_units(points)[: search.points.shape[1]]))
        with self._message.working("Opening"):
            warn_of_units(points)
        if search.compare is not None:
            with self._muting():
                self.k = search.compare.shape[1]
        self._show(search, search.worst(self.k)[0] if search.mismatches else 0)

    def refresh(self) -> None:
        """Read the arrays again, after they have changed."""
        if self._scene:
            self._batches = batch_searches(*self._given)
            self._change_batch()

    def _build(self, names: Names) -> None:
        super().__init__()
        self._names = names
        self._scene = Scene(self._message, partial(setattr, self, "query")) if self._alone else None
        self._answer, self._note = styled(w.HTML(), "answer"), styled(w.HTML(), "note")
        self._close_up, self._histogram, self._table = Chart(), Chart(), styled(w.HTML(), "table")
        self._k = w.IntSlider(
            description="Neighbours, k", min=1, max=_SLIDER_K, continuous_update=False
        )
        self._back = self._message.button("Back", partial(self._step, -1), "To the one before")
        self._rank = self._stepping_to = self._stepped_from = 0  # the very worst has rank 1
        controls = [
            self._bind("query", w.IntText(description=names.query.capitalize())),
            self._bind("k", self._k),
            self._message.button("Next worst", partial(self._step, 1), "From the very worst on"),
            self._back,
        ]
        if len(self._batches) > 1:
            controls.insert(0, self._bind("batch", w.IntText(description="Batch")))
        charts = row(self._close_up, self._histogram, kind="charts")
        parts = [row(*controls), self._message.lines, self._answer, charts, self._table, self._note]
        if self._scene:
            self._zoom: Callable[[], None] = self._scene.zoom_to_point
            parts = [row(self._scene, styled(w.VBox(parts), "side"), kind="split")]
        self._lay_out("neighbors", *parts)

    def _show(self, search: NeighborSearch, query: int) -> None:
        self._search = search
        self._worst: dict[int, list[int]] = {}
        self.set_trait("mismatches", list(search.mismatches))
        if self._scene:
            self._scene.show(search.queries, self._coloring, search.mismatches)
        with self._muting():
            self.query = min(query, len(search.queries) - 1)
        self._update()

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        if self._search.compare is not None:
            return "compared neighbours", verdicts(np.isin(rows, self.mismatches))
        nearest = self._search.reaches(self._search.queries[rows], 1)
        return f"distance to the nearest point ({self._names.unit})", color_points("", nearest)

    def _step(self, step: int) -> None:
        """Along the worst queries. A step back from the very worst returns to where it began."""
        if self.k not in self._worst:
            with self._message.working("Ranking every query"):
                self._worst[self.k] = self._search.worst(self.k)
        worst = self._worst[self.k]
        if not worst or self._rank + step < 0:
            return
        if not self._rank:
            self._stepped_from = self.query
        rank = self._rank % len(worst) + 1 if step > 0 else self._rank - 1
        query = worst[rank - 1] if rank else self._stepped_from
        self._stepping_to = rank
        if query == self.query:
            self._update()
        self.query = query
        self._zoom()

    @t.validate("query", "k", "batch")
    def _checked(self, proposal: Any) -> int:
        name = proposal.trait.name
        count = len(self._search.queries if name == "query" else self._batches)
        limits = (1, MOST_NEIGHBORS) if name == "k" else (0, max(count - 1, 0))
        with refusing(OutOfRange):
            return whole_number(proposal.value, name, *limits)

    @t.observe("k")
    def _widen_slider(self, _: Any) -> None:
        with self._muting():
            self._k.max = max(self._k.max, self.k)

    @t.observe("batch")
    def _change_batch(self, _: Any = None) -> None:
        self._show(self._batches[self.batch](), self.query)

    @t.observe("query", "k")
    def _update(self, _: Any = None) -> None:
        if self._muted:
            return
        self._rank, self._stepping_to = self._stepping_to, 0  # any other change leaves the list
        self._blend = self._search.blend(self.query, self.k)
        with self.hold_trait_notifications():
            for name, value in self._blend._asdict().items():
                self.set_trait(name, value)
        self._changed()

    def _summary(self) -> str:
        return f"{len(self._search.points):,} points, {len(self._search.queries):,} queries"

    def _marks(self) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
        """A name, the query, its neighbours, and the compared neighbours that are wrong."""
        search, wrong = self._search, np.empty(0, int)
        if search.compare is not None:
            distances, mistaken = search.their_neighbors(self.query)
            wrong = search.compare[self.query][mistaken & np.isfinite(distances)]
        near = search.points[self.indices[self.indices >= 0]]
        name = f"{self._names.query} {self.query}"
        return name, search.queries[self.query], near, search.points[wrong]

    def _draw(self) -> None:
        search, units = self._search, self._names.units
        said = search, self.query, self._blend, self._names
        ranked = f" It is number {self._rank} among the worst." * (self._rank > 0)
        self._answer.value, self._table.value = answer(*said) + ranked, details(*said)
        self._back.disabled = not self._rank
        name, query, near, wrong = self._marks()
        if self._scene:
            self._scene.mark(name, query, near, wrong)
        weights = self.weights[: len(near)]
        self._close_up.draw(plot.neighborhood, query, near, weights, wrong=wrong, unit=units)
        reaches = search.sampled_reaches(self.k)
        self._histogram.draw(
            plot.distance_histogram,
            reaches,
            mark=self.distances[max(len(near) - 1, 0)],
            unit=self._names.unit,
            title=f"Distance to neighbour {self.k}",
        )
        worst = "most wrongly matched" if search.mismatches else search.worst_means
        sampled = f" The histogram is of a sample of {len(reaches):,}."
        self._note.value = (
            f"Weights go as 1 / distance. The worst {self._names.query} is the one {worst}."
            + sampled * (len(reaches) < len(search.queries))
        )


class NeighborTab(Tab, NeighborInspector):
    def __init__(self, zoom: Callable[[], None]) -> None:
        self._batches, self._zoom = [], zoom
        self._build(Names("point", "voxel"))

    def show(self, search: NeighborSearch, query: int, value: str, units: tuple[str, ...]) -> None:
        self._names = self._names._replace(value=value, units=units)
        self._show(search, query)

    def mark_in(self, scene: Scene, box: np.ndarray | None) -> None:
        scene.mark(*self._marks(), box)
