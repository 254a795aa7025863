"""The three inspectors, linked around one 3-D view."""

from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets as t

from voxlens.inspection import COUNTS, ERRORS, Settings, VoxelizedScan, next_round_size
from voxlens.plot import ERROR_COLORMAP, Coloring, color_points, verdicts
from voxlens.runtime import choose_device, devices, one_of, real_number
from voxlens.voxels import VoxelGrid
from voxlens.widgets._file_bar import FileBar
from voxlens.widgets._html import counted, number, plain, row, styled, text, tiles
from voxlens.widgets._load import LoadTab
from voxlens.widgets._neighbors import NeighborTab
from voxlens.widgets._notices import heard, refusing
from voxlens.widgets._panel import Panel
from voxlens.widgets._probes import ProbeTab
from voxlens.widgets._scene import Scene

_SETTINGS = Settings._fields[1:]
_QUESTIONS = ("Where is this value from?", "Why is this key slow?", "How full should a table be?")


def explore(
    cloud_or_path: Any = None, voxel_size: float | None = None, *, device: Any = None
) -> "Dashboard":
    """The dashboard: a cloud in 3-D, linked to its neighbours, its hash table and its load.

    Args:
        cloud_or_path: a file, a `PointCloud` or points. By default the sample scan.
        voxel_size: by default a round number, from the spacing of the points.
        device: where to compute.

    Returns:
        A widget. Its traits are `voxel_size`, `attribute` (what is pooled and interpolated),
        `color_by`, `layout_name`, `hash_name`, `device`, and the read-only `grid`. Its inspectors
        are `neighbors`, `probes` and `load`, and `show(cloud_or_path)` opens another cloud.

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
    layout_name = t.Unicode("linear")
    hash_name = t.Unicode("default")
    device = t.Any()
    grid = t.Instance(VoxelGrid, read_only=True)

    def __init__(self, source: Any, voxel_size: float | None, device: Any, error: str = "") -> None:
        with heard() as said:
            state = VoxelizedScan.of(
                source, voxel_size, "linear", "default", str(choose_device(device))
            )
        super().__init__()
        self._state = self._next = state
        # First: anywidget gives its uploader 2 s to start, and the 3-D view can block for longer.
        self._files = FileBar(self._message, self.show, lambda: self._state.downsampled())
        self.neighbors = NeighborTab(lambda: self._scene.zoom_to_point())
        self.probes, self.load = ProbeTab(state.table), LoadTab(state.table)
        self._scene = Scene(self._message, partial(setattr, self.neighbors, "query"))
        self._tabs = w.Tab([self.neighbors, self.probes, self.load], titles=_QUESTIONS)
        self._title, self._tiles = styled(w.HTML(), "title"), styled(w.HTML(), "tiles")
        self._size = w.FloatText(description="Voxel size", step=None)
        self._attributes = w.Dropdown(description="Interpolate")
        self._colorings = w.Dropdown(description="Colour by")
        for tab in self._tabs.children:
            tab.join(self._message)
        self._start(state)
        names = [str(present) for present in devices()]
        controls = row(
            self._bind("voxel_size", self._size),
            self._message.button("Finer", lambda: self._scale(-1), "The next smaller round size"),
            self._message.button("Coarser", lambda: self._scale(1), "The next larger round size"),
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
        self.neighbors.observe(self._on_point_chosen, "query")
        self.neighbors.observe(self._on_k_changed, "k")
        self.probes.observe(self._on_key_chosen, "key")
        self.observe(self._announce, _SETTINGS)  # after the controls have followed
        self._message.warn("Opening", said)
        if error:
            self._message.report(error)

    @property
    def path(self) -> Path | None:
        """The file that is shown, if the cloud came from one."""
        return self._state.settings.scan.path

    def show(self, cloud_or_path: Any, voxel_size: float | None = None) -> None:
        """Show another cloud. If it cannot be read, the present one stays."""
        with self._message.working("Opening", afresh=True):
            options = self.layout_name, self.hash_name, self.device
            state = VoxelizedScan.of(cloud_or_path, voxel_size, *options)
        with self._message.working("Drawing"):
            self._start(state)

    def refresh(self) -> None:
        """Read the cloud again, after it has changed."""
        with self._message.working("Reading again", afresh=True):
            state = self._state.refreshed(self.neighbors.k)
        self._start(state)

    def _summary(self) -> str:
        return f"{counted(len(self.grid.inverse), 'point')}, {counted(len(self.grid), 'voxel')}"

    def _start(self, state: VoxelizedScan) -> None:
        self._state = self._next = state
        scan = state.settings.scan
        photo = "colors" in scan.numeric_fields and scan.fields["colors"].any()
        with self._muting():
            self._attributes.options = [(plain(name), name) for name in scan.numeric_fields]
            self._colorings.options = [(plain(name), name) for name in scan.colorings]
            for name in _SETTINGS:
                setattr(self, name, getattr(state.settings, name))
            self.color_by = "colors" if photo else self.attribute
            self._attributes.value, self._colorings.value = self.attribute, self.color_by
        self._title.value = f"<b>voxlens</b><span>{text(scan.name)}</span>"
        flat, up = scan.units[0], scan.units[-1]
        self._size.description = f"Voxel size ({flat}{f'; z in {up}' * (up != flat)})"
        self._scene.show(scan.kept.points, self._coloring, from_camera=scan.from_camera)
        central = self._scene.central_rows()
        crowded = state.grid.counts[state.grid.inverse[central]].argmax()  # so there is a blend
        self._files.suggest_format(scan.path, flat=scan.cloud.points.shape[1] == 2)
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

    @t.validate(*_SETTINGS, "color_by")
    def _checked(self, proposal: Any) -> Any:
        name, value, settings = proposal.trait.name, proposal.value, self._state.settings
        if self._muted:
            return value
        with refusing():
            if name == "color_by":
                return one_of(value, name, tuple(settings.scan.colorings))
            if name == "attribute":
                one_of(value, name, tuple(settings.scan.numeric_fields))
            elif name == "voxel_size":
                value = real_number(value, name)
            elif name == "device":
                value = str(choose_device(value))
            # All the work is done here, where an error still leaves everything as it was.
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
        measured = self.color_by not in self._state.settings.scan.fields
        key = () if change.name == "voxel_size" else self.probes.key  # which may be an absent one
        self._apply(self.neighbors.query, paint=measured, key=key)
        if change.name == "attribute" and not measured:
            self.color_by = self.attribute

    def _apply(self, point: int, paint: bool, key: tuple[int, ...] = ()) -> None:
        state, voxel = self._state, self._state.voxel_of(point)
        for tab in self._tabs.children:
            tab.set_in_sight(False)
        with self._muting():
            self.neighbors.show(state.restoration, point, self.attribute, state.settings.scan.units)
            self.probes.show(state.table, key or (voxel[0] if voxel else ()))
            self.load.show(state.table)
        self._draw_tiles()
        self._draw_tab()
        self._mark()
        if paint:
            self._paint()

    def _draw_tab(self, _: Any = None) -> None:
        for position, tab in enumerate(self._tabs.children):
            tab.set_in_sight(position == self._tabs.selected_index)

    def _draw_tiles(self) -> None:
        state, stats = self._state, self._state.table.stats
        scan, error = state.settings.scan, state.restoration.overall_error(self.neighbors.k)
        withheld = int(scan.withheld.sum())
        left_out = {"not finite": state.grid.dropped - withheld, "withheld": withheld}
        dropped = "".join(f", {count:,} {why}" for why, count in left_out.items() if count)
        figures = {
            f"points{dropped}": f"{len(scan.cloud):,}",
            "voxels": f"{len(state.grid):,}",
            "load factor": f"{stats.load_factor:.2f}",
            "probes a hit": f"{stats.mean_hit_probes:.2f}",
        }
        if state.restoration.has_labels:
            figures[f"labels restored wrongly in {self.attribute}"] = f"{error:.2%}"
        else:
            figures[f"RMS error in {scan.titled(self.attribute)}"] = number(error, 3)
        self._tiles.value = tiles(figures)

    def _coloring(self, rows: np.ndarray) -> tuple[str, Coloring]:
        name, scan = self.color_by, self._state.settings.scan
        if name in scan.fields:
            values, no_data = scan.fields[name], scan.no_data(name)
            return scan.titled(name), color_points(name, values, rows=rows, no_data=no_data)
        values = self._state.measure(name, rows, self.neighbors.k)
        if name == ERRORS and self._state.restoration.has_labels:
            return f"restored {self.attribute}", verdicts(values)
        title = f"error in {scan.titled(self.attribute)}" if name == ERRORS else name
        return title, color_points(name, values, "viridis" if name == COUNTS else ERROR_COLORMAP)

    @t.observe("color_by")
    def _paint(self, _: Any = None) -> None:
        if not self._muted:
            self._scene.paint(*self._coloring(self._scene.rows))

    def _mark(self) -> None:
        voxel = self._state.voxel_of(self.neighbors.query)
        self.neighbors.mark_in(self._scene, voxel[1] if voxel else None)

    def _scale(self, direction: int) -> None:
        self.voxel_size = next_round_size(self.voxel_size, direction)

    def _on_point_chosen(self, _: Any) -> None:
        if self._muted:
            return
        voxel = self._state.voxel_of(self.neighbors.query)
        if voxel:
            with self._muting():
                self.probes.key = voxel[0]
        self._mark()

    def _on_key_chosen(self, _: Any) -> None:
        if self._muted:
            return
        voxel = self._state.grid.table.find([self.probes.key])[0][0]
        if voxel >= 0:
            with self._muting():
                self.neighbors.query = int(np.argmax(self._state.grid.inverse == voxel))
            self._mark()

    def _on_k_changed(self, _: Any) -> None:
        self._mark()
        with self._message.working("Interpolating"):
            self._draw_tiles()
        if self.color_by == ERRORS:
            self._paint()
