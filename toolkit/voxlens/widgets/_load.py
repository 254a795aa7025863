"""How full should my table be?"""

from typing import Any

import ipywidgets as w
import traitlets as t

from voxlens import plot
from voxlens.hashing import HASHES, LAYOUTS, HashStats, expected_probes
from voxlens.inspection import (
    LOADS,
    LoadTrial,
    TableSnapshot,
    fullest_load,
    measure_load,
    measure_loads,
)
from voxlens.runtime import counted, one_of
from voxlens.widgets._html import bold, row, text
from voxlens.widgets._notices import Refused, refusing
from voxlens.widgets._panel import Chart, Tab, TablePanel

_SETTINGS = ("load_factor", "layout_name", "hash_name", "erased")
_LEAST_LOAD, _MOST_ERASED = 0.05, 0.9
_CHEAP_MISS = {"linear": 3, "slab": 1.5}  # probes


class LoadFactorInspector(TablePanel):
    """How full should my table be? Measures private tables of your keys over a range of loads.

    Bucket counts are powers of two, so a load is reached by inserting a prefix of the keys.
    Your own table is only read.

    Args:
        table_grid_or_keys: a voxlens or Open3D table, a `VoxelGrid`, or integer keys.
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

    load_factor = t.Float(0.5)
    layout_name = t.Unicode("linear")
    hash_name = t.Unicode("default")
    erased = t.Float(0.0)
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
        controls += self._hash_controls() if self._alone else []
        controls.append(self._message.button("Measure again", self._measure_again))
        charts = row(self._probes, self._memory, self._speed, kind="charts")
        self._lay_out("load", row(*controls), self._message.lines, self._answer, charts, self._note)
        self._adopt(snapshot, snapshot.stats.load_factor)

    def _adopt(self, snapshot: TableSnapshot, load: float | None = None) -> None:
        """Take on a table's layout and hash too."""
        table = snapshot.table
        with self._muting():
            self.layout_name, self.hash_name = table.layout, table.hash
            load = self.load_factor if load is None else round(load, 2)
            self.load_factor = min(max(load, _LEAST_LOAD), LOADS[table.layout][-1])
        self._read(snapshot)

    def _read(self, snapshot: TableSnapshot) -> None:
        self._snapshot = snapshot
        self._message.clear()
        self._sweeps: dict[tuple, tuple[list[LoadTrial], float | None]] = {}
        self._trials: dict[tuple, LoadTrial] = {}
        try:
            self._update()
        except ValueError as error:  # the hash is too weak for the new keys at the old load
            self._message.report(error)
            self.load_factor = _LEAST_LOAD

    def _measure_again(self) -> None:
        self._read(self._snapshot)

    def _trial(self, **changes: Any) -> LoadTrial:
        load, layout, hash, erased = (changes.get(name, getattr(self, name)) for name in _SETTINGS)
        asked = min(load, LOADS[layout][-1]), layout, hash, self._snapshot.device, erased
        if asked not in self._trials:
            self._trials = {asked: measure_load(self._snapshot.keys, *asked)}
        return self._trials[asked]

    @t.validate(*_SETTINGS)
    def _checked(self, proposal: Any) -> Any:
        name, value = proposal.trait.name, proposal.value
        if self._muted:
            return value
        with refusing():
            layout = value if name == "layout_name" else self.layout_name
            most_load = LOADS[one_of(layout, "layout_name", LAYOUTS)][-1]
            ranges = {"load_factor": (_LEAST_LOAD, most_load), "erased": (0, _MOST_ERASED)}
            if name == "hash_name":
                one_of(value, name, HASHES)
            elif name in ranges and not ranges[name][0] <= value <= ranges[name][1]:
                raise Refused(f"{name} is {value}; expected {ranges[name][0]} to {ranges[name][1]}")
            self._trial(**{name: value})  # a hash too weak for the keys is refused here
        return value

    @t.observe(*_SETTINGS)
    def _update(self, _: Any = None) -> None:
        if self._muted:
            return
        with self._muting():
            most = LOADS[self.layout_name][-1]
            self.load_factor = min(self.load_factor, most)
            self._load.max = most
        self.set_trait("stats", self._trial().stats)
        self._changed()

    def _brief(self) -> str:
        return f"load {self.load_factor:g}, {self.layout_name}, {self.hash_name} hash"

    def _sweep(self) -> tuple[list[LoadTrial], float | None]:
        """A table at each load, and the fullest load to advise."""
        keys, kind = self._snapshot.keys, (self.layout_name, self.hash_name, self._snapshot.device)
        if (*kind, self.erased) not in self._sweeps:
            with self._message.working("Measuring each load") as progress:
                trials = measure_loads(keys, *kind, self.erased, progress)
                advice = [] if self.erased else trials
                fullest = fullest_load(keys, *kind, advice, _CHEAP_MISS[self.layout_name])
            self._sweeps[*kind, self.erased] = trials, fullest
        return self._sweeps[*kind, self.erased]

    def _findings(self) -> list[str]:
        return [_answer(self._trial(), self._sweep()[1], self._snapshot, self.layout_name)]

    def _draw(self) -> None:
        snapshot, chosen, trials = self._snapshot, self._trial(), self._sweep()[0]
        self._answer.value = self._findings()[0]
        self._note.value = text(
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
            self._adopt(snapshot)


def _answer(chosen: LoadTrial, fullest: float | None, own: TableSnapshot, layout: str) -> str:
    stats = chosen.stats
    if not stats.size:
        return "There are no keys to measure."
    hit, miss = bold(f"{stats.mean_hit_probes:.2f}"), bold(f"{stats.mean_miss_probes:.2f}")
    # Erasing moves no key, so hits too stay as long as they were at the load that was filled.
    ideal_hit, ideal_miss = expected_probes(layout, stats.occupancy)
    load = bold(f"{stats.load_factor:.2f}")
    said = f"At load {load}" + f", erased from {stats.occupancy:.2f}," * (stats.tombstones > 0)
    said += (
        f" a hit takes {hit} probes and a miss {miss} (an ideal hash: {ideal_hit:.2f} and "
        f"{ideal_miss:.2f}), for {stats.nbytes / stats.size:.0f} bytes a key. "
    )
    if chosen.rehashed:
        return said + (
            f"Erasing left {bold(counted(stats.tombstones, 'tombstone'))}, which a miss must walk "
            f"over: after rehash() it takes {chosen.rehashed.mean_miss_probes:.2f}."
        )
    if stats.size < chosen.filled:
        return said + "Erasing left no tombstones, since slabs keep their chains packed."
    limit = _CHEAP_MISS[layout]
    if fullest is None:
        said += f"No load keeps a miss within {limit} probes: try another hash"
    else:
        said += f"Fill to {bold(f'{fullest:.2f}')} at most to keep a miss within {limit} probes"
    other = "" if own.table.layout == layout else f" in the {own.table.layout} layout"
    return f"{said}; {text(own.name)} is at {own.stats.load_factor:.2f}{other}."
