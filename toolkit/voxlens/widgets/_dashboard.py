"""The inspectors, linked around one 3-D view."""

from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens.cloud import PointCloud, crs_name
from voxlens.inspection import (
    ERRORS,
    UP_AXES,
    Analyses,
    Scan,
    Settings,
    VoxelizedScan,
    next_round_size,
)
from voxlens.plot import Coloring
from voxlens.runtime import choose_device, counted, devices, one_of, real_number
from voxlens.voxels import VoxelGrid, voxel_downsample
from voxlens.widgets._analysis import PARAMETERS, AnalysisTab
from voxlens.widgets._figures import analysis_colors, figures, scan_colors
from voxlens.widgets._file_bar import FileBar
from voxlens.widgets._html import plain, row, styled, text, tiles
from voxlens.widgets._load import LoadTab
from voxlens.widgets._neighbors import NeighborTab
from voxlens.widgets._notices import heard, refusing
from voxlens.widgets._panel import Panel
from voxlens.widgets._probes import ProbeTab
from voxlens.widgets._scene import Scene
from voxlens.widgets._sizes import SizeTab

_SETTINGS = Settings._fields[1:]
_QUESTIONS = (
    "Where is this value from?",
    "Why is this key slow?",
    "How full should a table be?",
    "Why this colour?",
    "Which voxel size?",
)


def explore(
    cloud_or_path: Any = None, voxel_size: float | None = None, *, device: Any = None
) -> "Dashboard":
    """The dashboard: a cloud in 3-D, with the reasons for every result that it shows.

    Args:
        cloud_or_path: a file, a `PointCloud` or points. By default the sample scan. One in
            degrees is projected with `to_crs("utm")`.
        voxel_size: in the unit of x, or in metres for a cloud in degrees. By default a round
            number, from the spacing of the points.
        device: where to compute.

    Returns:
        A widget. Its traits are `voxel_size`, `attribute` (what is pooled and interpolated),
        `color_by`, `up`, `layout_name`, `hash_name`, `device`, and the read-only `grid`. Its tabs
        are `neighbors`, `probes`, `load`, `analysis` and `sizes`. `summary` is their findings as
        text, and `show(cloud_or_path)` opens another cloud.

    >>> dashboard = vx.explore(np.arange(300).reshape(100, 3), voxel_size=30)
    >>> dashboard.voxel_size = 60
    >>> len(dashboard.grid)
    5
    """
    return Dashboard(cloud_or_path, voxel_size, device)


class Dashboard(Panel):
    """Made by `explore`."""

    voxel_size = t.Any(1.0)
    attribute = t.Unicode()
    color_by = t.Unicode()
    up = t.Unicode("z")
    layout_name = t.Unicode("linear")
    hash_name = t.Unicode("default")
    device = t.Any()
    grid = t.Instance(VoxelGrid, read_only=True)

    def __init__(self, source: Any, voxel_size: float | None, device: Any) -> None:
        with heard() as said:
            state = VoxelizedScan.of(
                source, voxel_size, "linear", "default", str(choose_device(device))
            )
        super().__init__()
        self._state = self._next = state
        self._files = FileBar(self._message, self._open, self._result)
        self.neighbors = NeighborTab(lambda: self._scene.zoom_to_point())
        self.probes, self.load = ProbeTab(state.table), LoadTab(state.table)
        self.analysis = AnalysisTab(partial(setattr, self, "color_by"))
        self.sizes = SizeTab(partial(setattr, self, "voxel_size"))
        up = self._bind("up", w.Dropdown(description="Up", options=list(UP_AXES)))
        self._scene = Scene(self._message, partial(setattr, self.neighbors, "query"), up)
        tabs = [self.neighbors, self.probes, self.load, self.analysis, self.sizes]
        self._tabs = w.Tab(tabs, titles=_QUESTIONS)
        self._title, self._tiles = styled(w.HTML(), "title"), styled(w.HTML(), "tiles")
        self._size = self._number_box("voxel_size", "Voxel size")
        self._attributes = w.Dropdown(description="Interpolate")
        self._colorings = w.Dropdown(description="Colour by")
        for tab in self._tabs.children:
            tab.join(self._message)
        self._message.warn("Opening", said)
        self._start(state)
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
        left = styled(w.VBox([self._tiles, self._scene]), "stage")
        body = row(left, styled(self._tabs, "side"), kind="split")
        header = row(self._title, self._files, kind="header")
        self._lay_out("dashboard", header, controls, self._message.lines, body)
        self._tabs.observe(self._draw_tab, "selected_index")
        self.analysis.observe(self._on_parameter_changed, PARAMETERS)
        self.neighbors.observe(self._on_point_chosen, "query")
        self.neighbors.observe(self._on_k_changed, "k")
        self.probes.observe(self._on_key_chosen, "key")
        self.observe(self._announce, _SETTINGS)  # after the controls have followed

    @property
    def path(self) -> Path | None:
        """The file that is shown, if the cloud came from one."""
        return self._state.settings.scan.path

    def show(self, cloud_or_path: Any, voxel_size: float | None = None) -> None:
        """Show another cloud. If it cannot be read, the present one stays."""
        self._open(cloud_or_path, None, voxel_size)

    def _open(
        self, source: Any, columns: list[str] | None, voxel_size: float | None = None
    ) -> None:
        with self._message.working("Opening", afresh=True) as progress:
            scan = Scan.of(source, columns)
            progress(1, 2)
            state = VoxelizedScan.of(
                scan, voxel_size, self.layout_name, self.hash_name, self.device
            )
        with self._message.working("Drawing"):
            self._start(state)

    def refresh(self) -> None:
        """Read the cloud again, after it has changed."""
        with self._message.working("Reading again", afresh=True):
            state = self._state.refreshed(self.neighbors.k)
        self._start(state, afresh=False)

    def _brief(self) -> str:
        return f"{counted(len(self.grid.inverse), 'point')}, {counted(len(self.grid), 'voxel')}"

    def _findings(self) -> list[str]:
        shown = "; ".join(f"{n} {of}" for of, n in figures(self._state, self.neighbors.k).items())
        tabs = [text(line) for tab in self._tabs.children for line in tab.summary.splitlines()]
        return [text(f"{self._state.settings.scan.name}: {shown}."), *tabs]

    def _start(self, state: VoxelizedScan, afresh: bool = True) -> None:
        self._state = self._next = state
        scan = state.settings.scan
        computed = [] if afresh else self._analyses.computed
        self._analyses: Analyses = Analyses(scan, state.settings.device)
        self._analyses.include(computed)
        self._colorings_offered = (*scan.colorings, *self._analyses.names)
        photo = "colors" in scan.numeric_fields and scan.fields["colors"].any()
        with self._muting():
            self._attributes.options = [(plain(name), name) for name in scan.numeric_fields]
            self._colorings.options = [(plain(name), name) for name in self._colorings_offered]
            for name in _SETTINGS:
                setattr(self, name, getattr(state.settings, name))
            self.color_by = "colors" if photo else self.attribute
            self.up = self._analyses.up = scan.up if afresh else self.up
            self._attributes.value, self._colorings.value = self.attribute, self.color_by
            self.analysis.start(self._analyses, afresh)
        self._title.value = f"<b>voxlens</b><span>{text(scan.name)}</span>"
        self._message.warn("Projecting", [_projection(scan)] if scan.is_projected else [])
        self._size.description = f"Voxel size ({scan.units[0]})"
        self._scene.show(scan.points, self._coloring)
        central = self._scene.central_rows()
        crowded = state.grid.counts[state.grid.inverse[central]].argmax()  # so there is a blend
        self._files.suggest_format(scan.path, scan.cloud)
        self._apply(int(central[crowded]), paint=False)
        self._announce()

    def _announce(self, _: Any = None) -> None:
        """Last of all, so that a user's observer that raises finds the page complete."""
        if not self._muted:
            try:
                self.set_trait("grid", self._state.grid)
            except Exception as error:
                self._message.report(f"An observer of grid raised {error!r}")
                raise

    @t.validate(*_SETTINGS, "color_by", "up")
    def _checked(self, proposal: Any) -> Any:
        name, value, settings = proposal.trait.name, proposal.value, self._state.settings
        if self._muted:
            return value
        with refusing():
            # All the work is done here, where an error still leaves everything as it was.
            if name == "color_by":
                if one_of(value, name, self._colorings_offered) in self._analyses.names:
                    self.analysis.compute(self._analyses.names[value])
                return value
            if name == "up":
                one_of(value, name, tuple(UP_AXES) if len(settings.scan.units) == 3 else ("z",))
                if self.analysis.shown:
                    self.analysis.compute(self.analysis.shown.name, up=value)
                return value
            if name == "attribute":
                one_of(value, name, tuple(settings.scan.numeric_fields))
            elif name == "voxel_size":
                value = real_number(value, name)
            elif name == "device":
                value = str(choose_device(value))
            self._prepare(**{name: value})
        return value

    def _prepare(self, **changes: Any) -> VoxelizedScan:
        wanted = {name: getattr(self, name) for name in _SETTINGS} | changes
        settings = self._state.settings._replace(**wanted)
        if settings != self._next.settings:
            with self._message.working("Voxelizing and interpolating"):
                self._next = VoxelizedScan(settings, self.neighbors.k, self._state)
        return self._next

    @t.observe(*_SETTINGS)
    def _update(self, change: Any) -> None:
        if self._muted:
            return
        self._state = self._prepare()
        self._analyses.device = self.device
        is_field = self.color_by in self._state.settings.scan.fields
        key = () if change.name == "voxel_size" else self.probes.key  # which may be an absent one
        self._apply(self.neighbors.query, paint=not (is_field or self.analysis.shown), key=key)
        if change.name == "attribute" and is_field:
            self.color_by = self.attribute

    def _apply(self, point: int, paint: bool, key: tuple[int, ...] = ()) -> None:
        state, voxel = self._state, self._state.voxel_of(point)
        for tab in self._tabs.children:
            tab.set_in_sight(False)
        with self._muting():
            self.neighbors.show(
                state.restoration, point, self.attribute, state.settings.scan.units[0]
            )
            self.probes.show(state.table, key or (voxel[0] if voxel else ()))
            self.load.show(state.table)
            self.analysis.show(self.color_by, point)
        self._draw_figures()
        self._draw_tab()
        if paint:
            self._paint()

    def _draw_tab(self, _: Any = None) -> None:
        for position, tab in enumerate(self._tabs.children):
            tab.set_in_sight(position == self._tabs.selected_index)
        self._mark()

    def _draw_figures(self) -> None:
        self._tiles.value = tiles(figures(self._state, self.neighbors.k))
        self.sizes.show(self._state, self.neighbors.k)

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        if self.analysis.shown:
            return analysis_colors(self.analysis.shown, rows)
        return scan_colors(self._state, self.color_by, self.neighbors.k, rows)

    @t.observe("color_by", "up")
    def _on_view_changed(self, change: Any) -> None:
        if not self._muted:
            self._analyses.up = self.up
            self._paint()
            if change.name == "color_by" and self.analysis.shown:
                self._tabs.selected_index = self._tabs.children.index(self.analysis)

    def _on_parameter_changed(self, _: Any) -> None:
        if self.analysis.shown:
            self._paint()

    def _paint(self) -> None:
        if not self._muted:
            with self._message.working("Colouring"):
                self.analysis.show(self.color_by, self.neighbors.query)
                self._scene.paint(self._coloring)
            self._mark()

    def _mark(self) -> None:
        """With the evidence of the tab that is open."""
        voxel = self._state.voxel_of(self.neighbors.query)
        is_open = self._tabs.selected_index == self._tabs.children.index(self.analysis)
        marks = self.analysis.marks() if is_open else None
        self._scene.mark(marks or self.neighbors.marks(voxel[1] if voxel else None))

    def _result(self, every_point: bool) -> tuple[str, PointCloud]:
        """To download: a file name without its suffix, and the scan with all that was computed."""
        scan = self._state.settings.scan
        name = Path(scan.name).stem + ("-utm" if scan.is_projected else "")
        cloud = self._analyses.annotated(self.analysis.parameters())
        if every_point:
            return f"{name}-annotated", cloud
        coarse = voxel_downsample(cloud, self.voxel_size, device=self.device)
        return f"{name}-{self.voxel_size:g}", coarse

    def _scale(self, direction: int) -> None:
        self.voxel_size = next_round_size(self.voxel_size, direction)

    def _on_point_chosen(self, _: Any) -> None:
        if self._muted:
            return
        voxel = self._state.voxel_of(self.neighbors.query)
        if voxel:
            with self._muting():
                self.probes.key = voxel[0]
        self._explain_point()

    def _on_key_chosen(self, _: Any) -> None:
        if self._muted:
            return
        voxel = self._state.grid.table.find([self.probes.key])[0][0]
        if voxel >= 0:
            with self._muting():
                self.neighbors.query = int(np.argmax(self._state.grid.inverse == voxel))
            self._explain_point()

    def _explain_point(self) -> None:
        self.analysis.show(self.color_by, self.neighbors.query)
        self._mark()

    def _on_k_changed(self, _: Any) -> None:
        self._mark()
        with self._message.working("Interpolating"):
            self._draw_figures()
        if self.color_by == ERRORS:
            self._paint()


def _projection(scan: Scan) -> str:
    assert scan.cloud.crs
    return (
        f"{scan.name} is in degrees, so it is projected to {crs_name(scan.cloud.crs)}. Every "
        "length and coordinate here is in metres, and so are those of a download."
    )
