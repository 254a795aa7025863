"""How full should my table be?"""

from typing import Any

import ipywidgets as w
import traitlets as t

from voxlens import plot
from voxlens.hashing import HASHES, LAYOUTS, HashStats
from voxlens.inspection import (
    LOADS,
    LoadLimit,
    LoadTrial,
    TableSnapshot,
    measure_load,
    measure_loads,
)
from voxlens.runtime import counted
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import row
from voxlens.widgets._panel import Tab, TablePanel
from voxlens.widgets._table_advice import describe_load
from voxlens.widgets._traits import Choice, Number, Refused, refusing

_SETTINGS = ("load_factor", "layout_name", "hash_name", "erased")
_LEAST_LOAD, _MOST_ERASED = LoadLimit.LEAST, 0.9


class LoadFactorInspector(TablePanel):
    """How full should my table be? Measures private tables of your keys over a range of loads.

    Bucket counts are powers of two, so a load is reached by inserting a prefix of the keys.
    Your own table is only read.

    Args:
        table_grid_or_keys: a voxlens or Open3D table, a `VoxelGrid`, `VoxelMap` or `TSDFVolume`, or
            integer keys.
        device: where to measure. By default where the table lives.

    Attributes:
        load_factor: from 0.05 to 0.95, or to 8 in the slab layout.
        layout_name: `"linear"` or `"slab"`.
        hash_name: `"default"`, `"open3d"` or `"spatial"`.
        erased: the share of the keys, up to 0.9, to erase after filling.
        stats: the private table's `HashStats`. Read-only.

    >>> inspector = vx.widgets.LoadFactorInspector(np.arange(3000).reshape(1000, 3))
    >>> inspector.load_factor = 0.75
    >>> inspector.stats.size, inspector.stats.bucket_count
    (768, 1024)
    """

    load_factor = Number(0.5)
    layout_name = Choice(LAYOUTS, "linear")
    hash_name = Choice(HASHES, "default")
    erased = Number(0.0, min=0, max=_MOST_ERASED)
    stats = t.Instance(HashStats, read_only=True)

    def _build(self, snapshot: TableSnapshot) -> None:
        self._probes, self._memory, self._speed = Chart(7.2, 2.35), Chart(3.6, 1.8), Chart(3.6, 1.8)
        self._load = w.FloatSlider(
            description="Load factor", min=_LEAST_LOAD, step=0.01, continuous_update=False
        )
        erased = w.IntSlider(
            description="Then erase (%)", max=round(100 * _MOST_ERASED), continuous_update=False
        )
        controls = [
            self._bind("load_factor", self._load),
            self._bind("erased", erased, lambda share: round(100 * share), lambda n: n / 100),
        ]
        if self._stands_alone:
            controls += self._hash_controls()
        controls.append(self._message.button("Measure again", self._measure_again))
        charts = row(self._probes, self._memory, self._speed, kind="charts")
        self._lay_out("load", row(*controls), self._message.lines, self._answer, charts, self._note)
        self._adopt(snapshot, round(snapshot.stats.load_factor, 2))

    def _adopt(self, snapshot: TableSnapshot, load: float) -> None:
        """Read a table, and take on its layout and hash too."""
        with self.hold_trait_notifications():
            self.layout_name, self.hash_name = snapshot.table.layout, snapshot.table.hash
            self.load_factor = max(load, _LEAST_LOAD)
            self._read(snapshot)

    def _read(self, snapshot: TableSnapshot) -> None:
        self._snapshot = snapshot
        self._message.clear()
        self._sweeps: dict[tuple, list[LoadTrial]] = {}
        self._limits: dict[tuple, LoadLimit] = {}
        self._trials: dict[tuple, LoadTrial] = {}
        with self.hold_trait_notifications():
            try:
                self._trial()
            except ValueError as error:  # the hash is too weak for the new keys at the old load
                self._message.report(error)
                self.load_factor = _LEAST_LOAD
            self._measure()

    def _measure_again(self) -> None:
        self._read(self._snapshot)
        self._changed()

    def _trial(self, **changes: Any) -> LoadTrial:
        """Measure a table for the traits with these changes. The last one measured is reused."""
        load, layout, hash, erased = (changes.get(name, getattr(self, name)) for name in _SETTINGS)
        asked = min(load, LOADS[layout][-1]), layout, hash, self._snapshot.device, erased
        if asked not in self._trials:
            self._trials = {asked: measure_load(self._snapshot.keys, *asked)}
        return self._trials[asked]

    @t.validate(*_SETTINGS)
    def _check_setting(self, proposal: Any) -> Any:
        name, value, most = proposal.trait.name, proposal.value, LOADS[self.layout_name][-1]
        if name == "load_factor" and not _LEAST_LOAD <= value <= most:
            raise Refused(f"load_factor is {value}; expected {_LEAST_LOAD} to {most}")
        with refusing():
            self._trial(**{name: value})  # a hash that is too weak for the keys fails here
        return value

    @t.observe(*_SETTINGS)
    def _on_setting_changed(self, _: Any) -> None:
        if self._trial() is not self._chosen:
            self._measure()
            self._changed()

    def _measure(self) -> None:
        """Set `stats`, and limit the load and its slider to what the layout can hold."""
        most = LOADS[self.layout_name][-1]
        with self.hold_trait_notifications(), self._load.hold_trait_notifications():
            self.load_factor = min(self.load_factor, most)
            self._load.max, self._load.value = most, self.load_factor
            self._chosen: LoadTrial = self._trial()
            self.set_trait("stats", self._chosen.stats)

    def _brief(self) -> str:
        return f"load {self.load_factor:g}, {self.layout_name}, {self.hash_name} hash"

    def _sweep(self) -> list[LoadTrial]:
        """Measure a table at each load."""
        kind = self.layout_name, self.hash_name, self._snapshot.device, self.erased
        if kind not in self._sweeps:
            with self._message.working("Measuring each load") as progress:
                self._sweeps[kind] = measure_loads(self._snapshot.keys, *kind, progress)
        return self._sweeps[kind]

    def _fullest(self) -> float | None:
        kind = self.layout_name, self.hash_name, self._snapshot.device
        limit = self._limits.setdefault(kind, LoadLimit(self._snapshot.keys, *kind))
        limit.learn([*self._sweep(), self._chosen])
        return limit.fullest(self._chosen.stats)

    def _findings(self) -> list[str]:
        settings = self.layout_name, self.hash_name, self.erased
        return [describe_load(self._chosen, *settings, self._fullest, self._snapshot)]

    def _draw(self) -> None:
        snapshot, chosen, trials = self._snapshot, self._chosen, self._sweep()
        self._answer.value = self._findings()[0]
        self._note.value = (
            f"{snapshot.note} Bucket counts are powers of two, so this load is reached by filling "
            f"a private table of {counted(chosen.stats.bucket_count, 'bucket')} with a prefix of "
            f"the keys: the first {chosen.filled:,} of {len(snapshot.keys):,}. Speed is that of "
            f"finding keys in random order on {snapshot.device}; its band runs from the slowest "
            "to the fastest of three tries."
        )
        # The chosen table lies on the curves too.
        by_load = {tried.stats.occupancy: tried for tried in (*trials, chosen) if tried.stats.size}
        trials = [by_load[load] for load in sorted(by_load)]
        tables, load = [tried.stats for tried in trials], chosen.stats.occupancy
        marks = {"chosen load": chosen.stats}
        if snapshot.table.layout == self.layout_name:
            marks[snapshot.name] = snapshot.stats
        self._probes.draw(plot.probes_by_load, tables, marks=marks)
        self._memory.draw(plot.memory_by_load, tables, mark=load)
        speeds = [tried.lookups_per_second for tried in trials]
        self._speed.draw(plot.speed_by_load, sorted(by_load), speeds, mark=load)


class LoadTab(Tab, LoadFactorInspector):
    def show(self, snapshot: TableSnapshot) -> None:
        if snapshot is not self._snapshot:
            self._is_drawn = False
            self._adopt(snapshot, self.load_factor)
