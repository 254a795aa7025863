"""Where did this value come from?"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens import plot
from voxlens.cloud import length_unit, z_scale
from voxlens.inspection import NeighborSearch, Rules, batch_searches
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.plot import Coloring, color_points, verdicts
from voxlens.runtime import whole_number
from voxlens.widgets._html import row, styled, text
from voxlens.widgets._neighbor_text import Names, advice, answer, details
from voxlens.widgets._notices import OutOfRange, refusing
from voxlens.widgets._panel import Chart, Panel, Tab
from voxlens.widgets._scene import Marks, Scene, box_edges

_SLIDER_K = 16


class NeighborInspector(Panel):
    """Where did this value come from? Shows a query's neighbours, weights and blend, in 3-D.

    Args:
        points: (n, 3), (n, 2), batched as (B, n, 3), or a `PointCloud`, whose units are taken as
            `knn` takes them.
        queries: likewise.
        values: a row for each point. Batched features may also be (B, C, n), as in `vx.ops`. If C
            is n, give them as (B, n, C, 1).
        compare: (queries, k) or (B, queries, k) indices that another library found.
        splits: makes (n, 3) points a batch, as in `knn`. Indices are into the whole array.
        query_splits: those of the queries. By default `splits`.
        radius: points further away are no neighbours.
        exclude_self: query i is point i, and is not its own neighbour.
        device: where to search.

    Attributes:
        query: the index of the query shown.
        k: neighbours to blend, up to 256. At first 3, or as many as `compare` has.
        batch: which cloud of a batch is shown. With `splits`, it follows `query`.
        indices: (k,), as `knn` gives them. Read-only, as are the rest.
        distances: (k,).
        weights: (k,), as `interpolate` uses them.
        value: the blend, or None.
        mismatches: the queries for which `compare` has not the nearest points; of a (B, n, 3)
            batch, those of the cloud shown. Their order does not count, nor does the choice among
            points that are equally far.

    >>> inspector = vx.widgets.NeighborInspector([[0, 0], [4, 0]], [[1, 0]], compare=[[1]])
    >>> inspector.indices, inspector.mismatches
    (array([0], dtype=int32), [0])
    """

    _names: Names
    _converts_z = False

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
        splits: Any = None,
        query_splits: Any = None,
        radius: float = math.inf,
        exclude_self: bool = False,
        device: Any = None,
    ) -> None:
        rules = Rules(splits, query_splits, radius, exclude_self)
        self._given = points, queries, values, compare, device, rules
        self._batches = batch_searches(*self._given)
        self._search = search = self._batches[0]()
        self._build(Names())
        if search.comparison:
            with self._muting():
                self.k = search.comparison.indices.shape[1]
        self._read_units()
        self._show(search, search.worst(self.k)[0] if search.mismatches else 0)

    def refresh(self) -> None:
        """Read the arrays again, after they have changed."""
        if self._scene:
            self._batches = batch_searches(*self._given)
            self._read_units()
            self._show(self._batches[min(self.batch, len(self._batches) - 1)](), self.query)

    def _read_units(self) -> None:
        points, queries = self._given[:2]
        unit = length_unit(points if getattr(points, "crs", None) else queries)
        self._names = self._names._replace(unit=unit)
        self._converts_z = z_scale(points) != 1 or z_scale(queries) != 1

    @property
    def _clouds(self) -> int:
        splits = self._search.rules.splits if self._alone else None
        return len(self._batches) if splits is None else len(splits) - 1

    def _build(self, names: Names) -> None:
        super().__init__()
        self._names = names
        self._scene = Scene(self._message, self._pick) if self._alone else None
        self._answer, self._note = styled(w.HTML(), "answer"), styled(w.HTML(), "note")
        self._close_up, self._histogram, self._table = Chart(), Chart(), styled(w.HTML(), "table")
        self._k = w.IntSlider(
            description="Neighbours, k", min=1, max=_SLIDER_K, continuous_update=False
        )
        self._back = self._message.button("Back", partial(self._step, -1), "To the one before")
        self._rank = self._stepping_to = self._stepped_from = 0  # the very worst has rank 1
        controls = [
            self._number_box("query", names.query.capitalize(), int),
            self._bind("k", self._k),
            self._message.button("Next worst", partial(self._step, 1), "From the very worst on"),
            self._back,
        ]
        if self._clouds > 1:
            controls.insert(0, self._number_box("batch", "Batch", int))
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
        self._in_scene = range(0)
        with self._muting():
            self.query = min(query, len(search.queries) - 1)
        self._update()

    def _show_cloud(self, scene: Scene) -> None:
        """Only the query's own, since the clouds of a batch lie in one another."""
        search, rows = self._search, range(len(self._search.queries))
        if search.rules.query_splits is not None:
            with self._muting():
                self.batch = int(search.rules.clouds_of(self.query))
            rows = range(*search.rules.query_splits[self.batch : self.batch + 2])
        if rows != self._in_scene:
            self._in_scene = rows
            wrong = [query - rows.start for query in search.mismatches if query in rows]
            scene.show(search.queries[rows.start : rows.stop], self._coloring, wrong)

    def _pick(self, row: int) -> None:
        self.query = self._in_scene[row]

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        search, rows = self._search, rows + self._in_scene.start
        if search.comparison:
            return "compared neighbours", verdicts(search.comparison.faults[rows] > 0)
        title = f"distance to the nearest point ({self._names.unit})"
        return title, color_points("", search.reaches(rows, 1))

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
        name, rules = proposal.trait.name, self._search.rules
        count = len(self._search.queries) if name == "query" else self._clouds
        limits = (1, MOST_NEIGHBORS - rules.exclude_self) if name == "k" else (0, max(count - 1, 0))
        with refusing(OutOfRange):
            value = whole_number(proposal.value, name, *limits)
        splits = rules.query_splits
        if name == "batch" and splits is not None and splits[value] == splits[value + 1]:
            raise OutOfRange(f"batch is {value}, a cloud that has no queries")
        return value

    @t.observe("k")
    def _widen_slider(self, _: Any) -> None:
        with self._muting():
            self._k.max = max(self._k.max, self.k)

    @t.observe("batch")
    def _change_batch(self, _: Any = None) -> None:
        search, splits = self._search, self._search.rules.query_splits
        if splits is None:
            self._show(self._batches[self.batch](), self.query)
        elif not self._muted:
            own = range(*splits[self.batch : self.batch + 2])
            self.query = next((query for query in search.mismatches if query in own), own.start)

    @t.observe("query", "k")
    def _update(self, _: Any = None) -> None:
        if self._muted:
            return
        self._rank, self._stepping_to = self._stepping_to, 0  # any other change leaves the list
        if self._scene:
            self._show_cloud(self._scene)
        self._blend = self._search.blend(self.query, self.k)
        with self.hold_trait_notifications():
            for name, value in self._blend._asdict().items():
                self.set_trait(name, value)
        self._changed()

    def _brief(self) -> str:
        return f"{len(self._search.points):,} points, {len(self._search.queries):,} queries"

    def _findings(self) -> list[str]:
        said = answer(self._search, self.query, self._blend, self._names)
        ranked = f" It is number {self._rank} among the worst." * (self._rank > 0)
        converted = f"z has another unit than x, and is converted to {text(self._names.unit)}."
        return [said + ranked, advice(self._search), converted if self._converts_z else ""]

    def _marks(self) -> Marks:
        """The others are the compared neighbours that are wrong."""
        search, wrong = self._search, np.empty(0, int)
        if search.comparison:
            distances, faults, _ = search.comparison.judge(np.array([self.query]))
            wrong = search.comparison.indices[self.query][
                ((faults > 0) & np.isfinite(distances))[0]
            ]
        near = search.points[self.indices[self.indices >= 0]]
        name = f"{self._names.query} {self.query}"
        return Marks(name, search.queries[self.query], near, search.points[wrong])

    def _draw(self) -> None:
        search, unit = self._search, self._names.unit
        self._answer.value = " ".join(self._findings())
        self._table.value = details(search, self.query, self._blend, self._names)
        self._back.disabled = not self._rank
        _, query, near, wrong, *_ = marks = self._marks()
        if self._scene:
            self._scene.mark(marks)
        weights = self.weights[: len(near)]
        self._close_up.draw(plot.neighborhood, query, near, weights, wrong=wrong, unit=unit)
        reaches = search.sampled_reaches(self.k)
        self._histogram.draw(
            plot.distance_histogram,
            reaches,
            mark=self.distances[max(len(near) - 1, 0)],
            unit=unit,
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

    def show(self, search: NeighborSearch, query: int, value: str, unit: str) -> None:
        self._names = self._names._replace(value=value, unit=unit)
        self._show(search, query)

    def marks(self, voxel: np.ndarray | None) -> Marks:
        """`voxel` is the two corners of the point's own."""
        return self._marks()._replace(lines=() if voxel is None else box_edges(voxel))
