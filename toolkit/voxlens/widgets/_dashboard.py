"""The dashboard: five tabs, linked around one 3-D view.

Data flows one way. A change to one of the dashboard's traits, or one that a tab reports, leads to
`_update`. That hands the whole state to every tab, and then draws what has changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t
from markupsafe import Markup

from voxlens.cloud import Frame, PointCloud, crs_name
from voxlens.hashing import HASHES, LAYOUTS
from voxlens.inspection import (
    ERRORS,
    LATER,
    UP_AXES,
    Analyses,
    Scan,
    Settings,
    VoxelizedScan,
    next_round_size,
)
from voxlens.jobs import CHANGE, JOBS
from voxlens.plot import SCAN_COLORS, Coloring, change_maps
from voxlens.runtime import choose_device, counted, devices, one_of
from voxlens.voxels import VoxelGrid
from voxlens.widgets._analysis import analysis_tab
from voxlens.widgets._download import Download
from voxlens.widgets._figures import figures, result_colors, scan_colors
from voxlens.widgets._file_bar import FileBar
from voxlens.widgets._html import Html, encodable, row, styled, tiles
from voxlens.widgets._layers import Layer
from voxlens.widgets._load import LoadTab
from voxlens.widgets._neighbors import NeighborTab
from voxlens.widgets._notices import collected_warnings
from voxlens.widgets._panel import Panel
from voxlens.widgets._probes import ProbeTab
from voxlens.widgets._scene import Scene
from voxlens.widgets._sizes import SizeTab
from voxlens.widgets._things import layer_of
from voxlens.widgets._traits import Choice, DeviceName, Number, refusing

# The traits from which a `VoxelizedScan` is made.
_SETTINGS = tuple(name for name in Settings._fields if name != "scan")
_QUESTIONS = (
    "Where is this value from?",
    "Why is this key slow?",
    "How full should a table be?",
    "Why this colour?",
    "Which voxel size?",
)


def explore(
    cloud_or_path: Any = None,
    voxel_size: float | None = None,
    *,
    after: Any = None,
    device: Any = None,
) -> "Dashboard":
    """The dashboard: a cloud in 3-D, with the reasons for every result that it shows.

    Args:
        cloud_or_path: a file, a `PointCloud` or points. By default the sample scan. One in
            degrees is projected with `to_crs("utm")`.
        voxel_size: in the unit of x, or in metres for a cloud in degrees. By default a round
            number, from the spacing of the points.
        after: a later scan of the same place, in any of those forms. The dashboard then opens with
            `color_by="change"`, which is the result of `m3c2`.
        device: where to compute.

    Returns:
        A widget. Its traits are `voxel_size`, `attribute` (what is pooled and interpolated),
        `color_by`, `up`, `layout_name`, `hash_name`, `device`, and the read-only `grid`. Its tabs
        are `neighbors`, `probes`, `load`, `analysis` and `sizes`. `view` is its 3-D view, as from
        `show`, and `cloud` what is in it. `summary` is the findings as text, and
        `show(cloud_or_path)` opens another cloud.

    Raises:
        ValueError: `after` has another CRS or vertical datum, or does not overlap the cloud.

    >>> dashboard = vx.explore(np.arange(300).reshape(100, 3), voxel_size=30)
    >>> dashboard.voxel_size = 60
    >>> len(dashboard.grid)
    5
    """
    return Dashboard(cloud_or_path, voxel_size, device, after)


class Dashboard(Panel):
    """The widget that `explore` returns."""

    voxel_size = Number(1.0)
    attribute = t.Unicode()
    color_by = t.Unicode()
    up = Choice(tuple(UP_AXES), "z")
    layout_name = Choice(LAYOUTS, "linear")
    hash_name = Choice(HASHES, "default")
    device = DeviceName("host")
    grid = t.Instance(VoxelGrid, read_only=True)

    def __init__(
        self, source: Any, voxel_size: float | None, device: Any, after: Any = None
    ) -> None:
        with collected_warnings() as warnings:
            scan = Scan.of(source).before(after)
            state = VoxelizedScan.of(
                scan, voxel_size, "linear", "default", str(choose_device(device))
            )
        super().__init__()
        self.before_drawing: Callable[[], None] = lambda: None  # is called after every change
        self._jobs = tuple(JOBS.values())
        self._title, self._tiles = styled(Html(), "title"), styled(Html(), "tiles")
        self._files = FileBar(self._message, self._open, self._to_download)
        self._size = self._number_box("voxel_size", "Voxel size")
        self._attributes = w.Dropdown(description="Interpolate")
        self._colorings = w.Dropdown(description="Colour by")
        self.view = Scene(self._message, "scan", self._pick, check_up=partial(setattr, self, "up"))
        self._make_tabs(state)
        self._message.warn("Opening", warnings)
        self._start(state, is_new_scan=True)

        names = [str(present) for present in devices()]
        button = partial(self._message.button, reads_boxes=True)
        controls = row(
            self._size,
            button("Finer", lambda: self._scale(-1), "The next smaller round size"),
            button("Coarser", lambda: self._scale(1), "The next larger round size"),
            self._bind("attribute", self._attributes),
            self._bind("color_by", self._colorings),
            *self._hash_controls(),
            self._bind("device", w.Dropdown(description="Device", options=names)),
        )
        left = styled(w.VBox([self._tiles, self.view]), "stage")
        body = row(left, styled(self._tabs, "side"), kind="split")
        header = row(self._title, self._files, kind="header")
        self._lay_out("dashboard", header, controls, self._message.lines, body)
        self.observe(self._publish_grid, _SETTINGS)  # added last, so the controls follow first

    def _make_tabs(self, state: VoxelizedScan) -> None:
        self.neighbors = NeighborTab(zoom=self.view.zoom_to_point)
        self.probes, self.load = ProbeTab(state.table), LoadTab(state.table)
        self.analysis = analysis_tab(self._jobs, color_by=partial(setattr, self, "color_by"))
        self.sizes = SizeTab(use_size=partial(setattr, self, "voxel_size"))
        self.neighbors.attach(self._message, on_change=self._on_point_or_k_chosen)
        self.probes.attach(self._message, on_change=self._on_key_chosen)
        for tab in (self.load, self.analysis, self.sizes):
            tab.attach(self._message, on_change=self._update)
        tabs = [self.neighbors, self.probes, self.load, self.analysis, self.sizes]
        self._tabs = w.Tab(tabs, titles=_QUESTIONS)
        self._tabs.observe(lambda _: self._draw(), "selected_index")

    @property
    def path(self) -> Path | None:
        """The file that is shown, if the cloud came from one."""
        return self._state.settings.scan.path

    @property
    def cloud(self) -> PointCloud:
        """The cloud that is shown, which `view.selected["scan"]` is a mask of."""
        return self._state.settings.scan.cloud

    # Opening a scan

    def show(
        self, cloud_or_path: Any, voxel_size: float | None = None, *, after: Any = None
    ) -> None:
        """Show another cloud. If it cannot be read, the present one stays.

        It is compared only with an `after` that is given here.
        """
        self._open(cloud_or_path, None, voxel_size, after)

    def refresh(self) -> None:
        """Read the cloud again, after it has changed."""
        with self._message.working("Reading again", clear_warnings=True):
            state = self._state.refreshed(self.neighbors.k)
        self._start(state, is_new_scan=False)

    def _open(
        self,
        source: Any,
        columns: list[str] | None,
        voxel_size: float | None = None,
        after: Any = None,
    ) -> None:
        compared = self._state.settings.scan.after
        with self._message.working("Opening", clear_warnings=True) as progress:
            scan = Scan.of(source, columns).before(after)
            progress(1, 2)
            state = VoxelizedScan.of(
                scan, voxel_size, self.layout_name, self.hash_name, self.device
            )
        with self._message.working("Drawing"):
            self._start(state, is_new_scan=True)
        if compared and not scan.after:
            note = f"{compared.name} is closed too: it was compared with the scan before this one."
            self._message.warn("Comparing", [note])

    def _start(self, state: VoxelizedScan, *, is_new_scan: bool) -> None:
        """Show a scan that has just been read. Observers of the traits are called at the end."""
        scan = state.settings.scan
        analyses = Analyses(scan, state.settings.device, self._jobs)
        if not is_new_scan:
            analyses.include(self._analyses.computed)
        self._state = self._proposed = state
        self._analyses: Analyses = analyses
        with self.hold_trait_notifications():
            for name in _SETTINGS:
                setattr(self, name, getattr(state.settings, name))
            self.color_by = self._first_coloring()
            if is_new_scan:
                self.up = scan.up
            self._fit_controls_to(scan)
            self.analysis.start(analyses, is_new_scan)
            if is_new_scan:
                self.view.clear()
            self.view.up = self.up
            own = Layer(
                scan.kept.points, Frame.of(scan.kept), {"": self._coloring}, unit=scan.units[0]
            )
            self.view.show_own(own, {LATER: _later_layer(scan.later)} if scan.later else None)
            self._painted_from = self._color_source()
            self._figures_from: tuple[VoxelizedScan, int] | None = None
            self._point = self._first_point()
            self._key = state.key_of(self._point)
            self._update()
        self._publish_grid()

    def _fit_controls_to(self, scan: Scan) -> None:
        self._title.value = Markup("<b>voxlens</b><span>{}</span>").format(scan.title)
        self._message.warn("Projecting", [_projection_note(scan)] if scan.is_projected else [])
        self._size.description = f"Voxel size ({scan.units[0]})"
        self._size.unit = scan.units[0]
        _set_options(self._attributes, scan.numeric_fields, self.attribute)
        _set_options(self._colorings, self._coloring_names(), self.color_by)
        self._files.suggest_download(scan)

    def _first_coloring(self) -> str:
        scan = self._state.settings.scan
        if scan.later:
            return self._analyses.coloring_of(CHANGE.name)
        if changes := change_maps(scan.given):
            return next(iter(changes))
        has_photo = "colors" in scan.numeric_fields and scan.fields["colors"].any()
        return "colors" if has_photo else self.attribute

    def _first_point(self) -> int:
        """Choose a point in the middle of the view whose voxel has others, so it shows a blend."""
        grid, central = self._state.grid, self.view.central_rows()
        return int(central[grid.counts[grid.inverse[central]].argmax()])

    def _coloring_names(self) -> tuple[str, ...]:
        return (*self._state.settings.scan.colorings, *self._analyses.names)

    # Checking a new value. The work is done here, where an error leaves everything as it was.

    @t.validate(*_SETTINGS)
    def _check_setting(self, proposal: Any) -> Any:
        name, value = proposal.trait.name, proposal.value
        with refusing():
            if name == "attribute":
                one_of(value, name, tuple(self._state.settings.scan.numeric_fields))
            self._state_for(**{name: value})
        return value

    @t.validate("color_by")
    def _check_coloring(self, proposal: Any) -> str:
        with refusing():
            if proposal.value == CHANGE.name and CHANGE.name not in self._coloring_names():
                raise ValueError(
                    "color_by is 'change', which needs a later scan. Give one with after=, as in "
                    "vx.explore(before, after=after)"
                )
            name = one_of(proposal.value, "color_by", self._coloring_names())
            self.analysis.compute(name, self.up)
        return name

    @t.validate("up")
    def _check_up(self, proposal: Any) -> str:
        with refusing():
            if self._state.settings.scan.cloud.points.shape[1] == 2:
                one_of(proposal.value, "up", ("z",))
            self.analysis.compute(self.color_by, proposal.value)
        return proposal.value

    def _state_for(self, **changes: Any) -> VoxelizedScan:
        """Return the state for the traits with these changes. The last one made is reused."""
        wanted = {name: getattr(self, name) for name in _SETTINGS} | changes
        settings = self._state.settings._replace(**wanted)
        if settings != self._proposed.settings:
            with self._message.working("Voxelizing and interpolating"):
                self._proposed = VoxelizedScan(settings, self.neighbors.k, self._state)
        return self._proposed

    # The user's actions

    @t.observe(*_SETTINGS)
    def _on_setting_changed(self, _: Any) -> None:
        before, self._state = self._state.settings, self._state_for()
        self._analyses.device = self.device
        if self.voxel_size != before.voxel_size:  # otherwise the key stays, even an absent one
            self._key = self._state.key_of(self._point)
        self._update()
        if self.attribute != before.attribute and self.color_by in before.scan.fields:
            self.color_by = self.attribute

    @t.observe("color_by", "up")
    def _on_view_changed(self, change: Any) -> None:
        self.view.up = self.up
        self._update()
        if change.name == "color_by" and self.analysis.shown:
            self._tabs.selected_index = self._tabs.children.index(self.analysis)

    def _pick(self, point: int) -> None:
        self.neighbors.query = point

    def _scale(self, direction: int) -> None:
        self.voxel_size = next_round_size(self.voxel_size, direction)

    def _on_point_or_k_chosen(self) -> None:
        if self.neighbors.query != self._point:
            self._point = self.neighbors.query
            self._key = self._state.key_of(self._point) or self._key
        self._update()

    def _on_key_chosen(self) -> None:
        self._key = self.probes.key
        if (point := self._state.first_point_of(self._key)) is not None:
            self._point = point
        self._update()

    # Showing the state

    def _update(self) -> None:
        """Hand the state to every tab, and draw. A tab that has this state already does nothing."""
        state = self._state
        self.neighbors.show(state, self._point)
        self.probes.show(state.table, self._key)
        self._key = self.probes.key  # the tab chooses one if the point has no voxel
        self.load.show(state.table)
        self.analysis.show(self.color_by, self.up, self._point)
        self.sizes.show(state, self.neighbors.k)
        self.before_drawing()
        self._draw()

    def _draw(self) -> None:
        if self._painted_from != self._color_source():
            self._paint()
        open_tab = self._tabs.children[self._tabs.selected_index or 0]
        open_tab.draw()
        marks = self.analysis.marks() if open_tab is self.analysis else None
        self.view.mark(marks or self.neighbors.marks(self._state.voxel_box(self._point)))
        if self._figures_from != (self._state, self.neighbors.k):
            with self._message.working("Interpolating"):
                self._tiles.value = tiles(figures(self._state, self.neighbors.k))
            self._figures_from = self._state, self.neighbors.k

    def _paint(self) -> None:
        with self._message.working("Colouring"):
            self.view.repaint()
        self._painted_from = self._color_source()

    def _color_source(self) -> tuple[Any, ...]:
        """Return all that the points' colours depend on. Painting takes long on a large scan."""
        if self.analysis.shown:
            return (self.analysis.shown,)
        if self.color_by in self._state.settings.scan.fields:
            return (self.color_by,)
        if self.color_by == ERRORS:
            return self.color_by, self._state, self.neighbors.k
        return self.color_by, self._state

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        if self.analysis.shown:
            return result_colors(self.analysis.shown, rows)
        return scan_colors(self._state, self.color_by, self.neighbors.k, rows)

    def _publish_grid(self, _: Any = None) -> None:
        """Set `grid`. This comes last, so that the page is complete even if an observer raises."""
        try:
            self.set_trait("grid", self._state.grid)
        except Exception as error:
            self._message.report(f"An observer of grid raised {error!r}")
            raise

    def _brief(self) -> str:
        return f"{counted(len(self.grid.inverse), 'point')}, {counted(len(self.grid), 'voxel')}"

    def _findings(self) -> list[str]:
        named = figures(self._state, self.neighbors.k).items()
        overall = "; ".join(f"{figure} {name}" for name, figure in named)
        of_tabs = [line for tab in self._tabs.children for line in tab.summary.splitlines()]
        return [f"{self._state.settings.scan.title}: {overall}.", *of_tabs, *self.view._findings()]

    def _to_download(self) -> Download:
        scan, selected = self._state.settings.scan, self.view.selected["scan"]
        return Download(scan, self.analysis.annotated(), self.voxel_size, self.device, selected)


def _set_options(dropdown: w.Dropdown, names: Sequence[str], chosen: str) -> None:
    with dropdown.hold_sync():
        dropdown.value = None  # or else ipywidgets would choose the first of the new options
        dropdown.options = [(encodable(name), name) for name in names]
        dropdown.value = chosen


def _later_layer(later: Scan) -> Layer:
    """It starts switched off, since it would cover the change."""
    return replace(layer_of((later.cloud, SCAN_COLORS[1]), LATER), starts_on=False)


def _projection_note(scan: Scan) -> str:
    assert scan.cloud.crs
    return (
        f"{scan.name} is in degrees, so it is projected to {crs_name(scan.cloud.crs)}. Every "
        "length and coordinate here is in metres, and so are those of a download."
    )
