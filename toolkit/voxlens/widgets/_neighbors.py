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
from voxlens.inspection import NeighborSearch, Rules, VoxelizedScan, batch_searches
from voxlens.plot import Coloring, color_points, verdicts
from voxlens.runtime import whole_number
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import Html, row, spaced, styled
from voxlens.widgets._layers import Layer, Paint
from voxlens.widgets._marks import Marks, box_edges
from voxlens.widgets._neighbor_text import Names, advice, answer, details
from voxlens.widgets._panel import Panel, Tab
from voxlens.widgets._scene import Scene
from voxlens.widgets._trail import Trail
from voxlens.widgets._traits import OutOfRange, WholeNumber, refusing

_SLIDER_K = 16  # where the slider ends, until Python sets a greater k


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

    query = WholeNumber(0)
    k = WholeNumber(3)
    batch = WholeNumber(0)
    indices = t.Instance(np.ndarray, read_only=True)
    distances = t.Instance(np.ndarray, read_only=True)
    weights = t.Instance(np.ndarray, read_only=True)
    value = t.Union(
        [t.Instance(np.ndarray), t.Instance(np.generic)], allow_none=True, read_only=True
    )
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
        self._read_units()
        with self.hold_trait_notifications():
            if search.comparison:
                self.k = search.comparison.indices.shape[1]
            self._read(search, search.worst(self.k)[0] if search.mismatches else 0)
        self._draw()

    def refresh(self) -> None:
        """Read the arrays again, after they have changed."""
        if self._stands_alone:
            self._batches = batch_searches(*self._given)
            self._read_units()
            self._read(self._batches[min(self.batch, len(self._batches) - 1)](), self.query)
            self._draw()

    def _read_units(self) -> None:
        points, queries = self._given[:2]
        unit = length_unit(points if getattr(points, "crs", None) else queries)
        self._names = self._names._replace(unit=unit)
        self._converts_z = z_scale(points) != 1 or z_scale(queries) != 1

    @property
    def _clouds(self) -> int:
        """The number of clouds in the batch."""
        splits = self._search.rules.splits if self._stands_alone else None
        return len(self._batches) if splits is None else len(splits) - 1

    def _build(self, names: Names) -> None:
        super().__init__()
        self._names = names
        self._answer, self._note = styled(Html(), "answer"), styled(Html(), "note")
        self._close_up, self._histogram, self._table = Chart(), Chart(), styled(Html(), "table")
        self._k = w.IntSlider(
            description="Neighbours, k", min=1, max=_SLIDER_K, continuous_update=False
        )
        self._trail = trail = Trail(self._ranking)
        step, go_back = partial(self._move, trail.step), partial(self._move, trail.go_back)
        self._back = self._message.button("Back", go_back, "To the one before")
        controls = [
            self._number_box("query", names.query.capitalize(), int),
            self._bind("k", self._k),
            self._message.button("Next worst", step, "From the very worst on"),
            self._back,
        ]
        if self._clouds > 1:
            controls.insert(0, self._number_box("batch", "Batch", int))
        charts = row(self._close_up, self._histogram, kind="charts")
        parts = [row(*controls), self._message.lines, self._answer, charts, self._table, self._note]
        if self._stands_alone:
            self.view = Scene(self._message, "queries", partial(setattr, self, "query"))
            self._zoom: Callable[[], None] = self.view.zoom_to_point
            parts = [row(self.view, styled(w.VBox(parts), "side"), kind="split")]
        self._lay_out("neighbors", *parts)

    def _read(self, search: NeighborSearch, query: int) -> None:
        """Take in another search, and blend one of its queries."""
        self._search = search
        self._worst: dict[int, list[int]] = {}  # by k
        self._in_scene = range(0)
        self._trail.keep_below(len(search.queries))
        with self.hold_trait_notifications():
            self.set_trait("mismatches", list(search.mismatches))
            self._choose(min(query, len(search.queries) - 1))

    def _choose(self, query: int) -> None:
        """Set `query`, and the traits that follow from it."""
        with self.hold_trait_notifications():
            self.query = query
            self._trail.jump_to(query)
            if self._search.rules.query_splits is not None:
                self.batch = int(self._search.rules.clouds_of(query))
            self._blend, self._blend_of = self._search.blend(query, self.k), (query, self.k)
            for name, value in self._blend._asdict().items():
                self.set_trait(name, value)

    def _show_cloud(self) -> None:
        """Show only the query's own cloud, since the clouds of a batch overlap in space."""
        search, rows = self._search, range(len(self._search.queries))
        if search.rules.query_splits is not None:
            rows = range(*search.rules.query_splits[self.batch : self.batch + 2])
        if rows != self._in_scene:
            self._in_scene = rows
            points = np.full_like(search.queries, np.nan)  # so that each query keeps its row
            points[rows.start : rows.stop] = search.queries[rows.start : rows.stop]
            wrong = [query for query in search.mismatches if query in rows]
            paints: dict[str, Paint | None] = {"": self._coloring}
            self.view.show_own(Layer(points, paints=paints, always=wrong, unit=self._names.unit))

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        search = self._search
        if search.comparison:
            return "compared neighbours", verdicts(search.comparison.faults[rows] > 0)
        title = f"distance to the nearest point ({self._names.unit})"
        return title, color_points("", search.reaches(rows, 1))

    def _ranking(self) -> list[int]:
        if self.k not in self._worst:
            with self._message.working("Ranking every query"):
                self._worst[self.k] = self._search.worst(self.k)
        return self._worst[self.k]

    def _move(self, along_trail: Callable[[], None]) -> None:
        along_trail()
        with self.hold_trait_notifications():
            self._choose(self._trail.query)
            self._changed()
        self._zoom()

    @t.validate("query", "k", "batch")
    def _check_range(self, proposal: Any) -> int:
        name, rules = proposal.trait.name, self._search.rules
        if name == "k":
            least, most = 1, rules.most_neighbors
        else:
            count = len(self._search.queries) if name == "query" else self._clouds
            least, most = 0, max(count - 1, 0)
        with refusing(OutOfRange):
            value = whole_number(proposal.value, name, least, most)
        splits = rules.query_splits
        if name == "batch" and splits is not None and splits[value] == splits[value + 1]:
            raise OutOfRange(f"batch is {value}, a cloud that has no queries")
        return value

    @t.observe("k")
    def _widen_slider(self, _: Any) -> None:
        self._k.max = max(self._k.max, self.k)

    @t.observe("batch")
    def _on_batch_changed(self, _: Any) -> None:
        search, splits = self._search, self._search.rules.query_splits
        if splits is None:
            self._trail.clear()  # its queries were those of another cloud
            self._read(self._batches[self.batch](), self.query)
            self._changed()
        elif search.rules.clouds_of(self.query) != self.batch:
            own = range(*splits[self.batch : self.batch + 2])
            self.query = next((query for query in search.mismatches if query in own), own.start)

    @t.observe("query", "k")
    def _on_query_or_k_changed(self, _: Any) -> None:
        if (self.query, self.k) != self._blend_of:
            with self.hold_trait_notifications():  # so that observers find the page up to date
                self._choose(self.query)
                self._changed()

    def _brief(self) -> str:
        return f"{len(self._search.points):,} points, {len(self._search.queries):,} queries"

    def _findings(self) -> list[str]:
        said = answer(self._search, self.query, self._blend, self._names)
        if rank := self._trail.rank:
            said += f" It is number {rank} among the worst."
        findings = [said, advice(self._search)]
        if self._converts_z:
            findings.append(f"z has another unit than x, and is converted to {self._names.unit}.")
        return findings

    def _marks(self) -> Marks:
        """Mark the query, its neighbours, and those of the compared neighbours that are wrong."""
        search, wrong = self._search, np.empty(0, int)
        if search.comparison:
            distances, faults, _ = search.comparison.judge(np.array([self.query]))
            (is_wrong,) = (faults > 0) & np.isfinite(distances)
            wrong = search.comparison.indices[self.query][is_wrong]
        near = search.points[self.indices[self.indices >= 0]]
        name = f"{self._names.query} {self.query}"
        return Marks(name, search.queries[self.query], near, search.points[wrong])

    def _draw(self) -> None:
        search, unit = self._search, self._names.unit
        self._answer.value = spaced(self._findings())
        self._table.value = details(search, self.query, self._blend, self._names)
        self._back.disabled = not self._trail.can_go_back
        marks = self._marks()
        query, near, wrong = marks.point, marks.neighbors, marks.others
        if self._stands_alone:
            self._show_cloud()
            self.view.mark(marks)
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
        note = f"Weights go as 1 / distance. The worst {self._names.query} is the one {worst}."
        if len(reaches) < len(search.queries):
            note += f" The histogram is of a sample of {len(reaches):,}."
        self._note.value = note


class NeighborTab(Tab, NeighborInspector):
    """Its queries are the scan's points, and their neighbours are the centroids of voxels."""

    def __init__(self, zoom: Callable[[], None]) -> None:
        self._batches, self._zoom = [], zoom
        self._state: VoxelizedScan | None = None
        self._build(Names("point", "voxel"))

    def show(self, state: VoxelizedScan, point: int) -> None:
        if state is not self._state:
            if self._state and self._state.settings.scan.given is not state.settings.scan.given:
                self._trail.clear()
            self._state, self._is_drawn = state, False
            attribute, unit = state.settings.attribute, state.settings.scan.units[0]
            self._names = self._names._replace(value=attribute, unit=unit)
            self._read(state.restoration, point)
        elif point != self.query:
            self._is_drawn = False
            self._choose(point)

    def marks(self, voxel_box: np.ndarray | None) -> Marks:
        """Return the marks, with the edges of the point's voxel if it has one."""
        return self._marks()._replace(lines=() if voxel_box is None else box_edges(voxel_box))
