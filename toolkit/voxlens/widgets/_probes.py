"""Why is this key slow?"""

import re
from functools import partial
from typing import Any

import ipywidgets as w
import traitlets as t

from voxlens import plot
from voxlens.hashing import HashStats, ProbeStep
from voxlens.inspection import TableSnapshot
from voxlens.runtime import counted, to_numpy
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import Html, bold, row, styled, table
from voxlens.widgets._panel import Tab, TablePanel
from voxlens.widgets._table_advice import verdict_on
from voxlens.widgets._traits import Refused, refusing

_MOST_STEPS = 200  # of a search that the table lists
_MOST_SLOTS = 1152  # that the slot map shows


class _Key(t.TraitType[tuple[int, ...], Any]):
    """A key that fits the inspector's table. It takes any array of integers, or them as text."""

    def validate(self, obj: "ProbeInspector", value: Any) -> tuple[int, ...]:
        snapshot = obj._snapshot
        refusal = Refused(f"key is {value!r}; expected {counted(snapshot.columns, 'integer')}")
        if isinstance(value, str):
            words = re.findall(r"[^\s,()\[\]]+", value)
            if not all(re.fullmatch(r"[-+]?[0-9]{1,19}", word) for word in words):
                raise refusal
            value = [int(word) for word in words]
        with refusing():
            key = to_numpy(value, "key").ravel()
            if key.dtype.kind not in "iu" or len(key) != snapshot.columns:
                raise refusal
            snapshot.table.trace(key)  # refuses a key that the table's dtype cannot hold
        return tuple(key.tolist())


class ProbeInspector(TablePanel):
    """Why is this key slow? Shows a table's probe lengths, its slots, and one key's search.

    Args:
        table_grid_or_keys: a voxlens or Open3D table, a `VoxelGrid`, `VoxelMap` or `TSDFVolume`, or
            integer keys.
        device: where to measure. By default where the table lives.

    Attributes:
        key: a tuple of integers, present or absent. At first the slowest key.
        trace: the search for it, as `table.trace` gives it. Read-only.
        stats: the table's `HashStats`. Read-only.

    >>> inspector = vx.widgets.ProbeInspector([[1, 2, 3], [4, 5, 6]])
    >>> inspector.key = (7, 8, 9)
    >>> inspector.trace[-1].state
    'empty'
    """

    key = _Key()
    trace: t.List[ProbeStep] = t.List(read_only=True)
    stats = t.Instance(HashStats, read_only=True)

    def _build(self, snapshot: TableSnapshot) -> None:
        self._search(snapshot, None)
        self._histogram, self._map = Chart(), Chart()
        self._steps = styled(Html(), "table", "trace")
        typed = w.Text(description="Key", continuous_update=False)
        controls = row(
            self._bind("key", typed, lambda key: ", ".join(map(str, key))),
            self._message.button("An absent key", self._choose_absent, "Search for a missing key"),
        )
        self._slowest = [self._message.button("", partial(self._choose_slow, n)) for n in range(5)]
        slowest = row(Html("Slowest keys"), *self._slowest, kind="chips")
        charts = row(self._histogram, self._map, kind="charts")
        parts = (
            controls,
            slowest,  # above the trace, whose length varies, so that they stay under the pointer
            self._message.lines,
            self._answer,
            charts,
            self._steps,
            self._note,
        )
        self._lay_out("probes", *parts)

    def _read(self, snapshot: TableSnapshot) -> None:
        self._search(snapshot, self.key)

    def _search(self, snapshot: TableSnapshot, key: tuple[int, ...] | None) -> None:
        """Trace the search for a key in a table. None stands for the table's slowest key."""
        if key is None:
            key = snapshot.slowest[0][0] if snapshot.stats.size else (0,) * snapshot.columns
        with self.hold_trait_notifications():
            self._snapshot = snapshot
            self.key = self._traced_key = key
            self.set_trait("stats", snapshot.stats)
            self.set_trait("trace", snapshot.table.trace(key))

    def _choose_slow(self, rank: int) -> None:
        self.key = self._snapshot.slowest[rank][0]

    def _choose_absent(self) -> None:
        key = self._snapshot.absent_key(self.key)
        if key is None:
            raise ValueError("every key near this one is present; type another")
        self.key = key

    @t.observe("key")
    def _on_key_changed(self, _: Any) -> None:
        if self.key != self._traced_key:
            with self.hold_trait_notifications():  # so that observers find the page up to date
                self._search(self._snapshot, self.key)
                self._changed()

    def _brief(self) -> str:
        return counted(self.stats.size, "key")

    def _findings(self) -> list[str]:
        snapshot = self._snapshot
        verdict = verdict_on(snapshot, has_hash_control=not self._stands_alone)
        return [_contents(snapshot), verdict, _answer(self.key, self.trace, snapshot)]

    def _draw(self) -> None:
        snapshot, stats, trace = self._snapshot, self.stats, self.trace
        layout = snapshot.table.layout
        contents, verdict, self._answer.value = self._findings()
        self._note.value = f"{contents} {verdict}"
        self._steps.value = _steps(trace, slabs=layout == "slab")
        for rank, button in enumerate(self._slowest):
            button.layout.display = None if rank < len(snapshot.slowest) else "none"
        for button, (key, probes) in zip(self._slowest, snapshot.slowest, strict=False):
            button.description, button.tooltip = counted(probes, "probe"), _key_text(key)
        self._histogram.draw(plot.probe_histogram, stats, mark=len(trace))
        self._map.draw(
            plot.slot_map, snapshot.slot_states, layout=layout, trace=trace, most=_MOST_SLOTS
        )


class ProbeTab(Tab, ProbeInspector):
    def show(self, snapshot: TableSnapshot, key: tuple[int, ...] | None) -> None:
        if snapshot is not self._snapshot or key != self._traced_key:
            self._is_drawn = False
            self._search(snapshot, key)


def _key_text(key: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, key))})"


def _contents(snapshot: TableSnapshot) -> str:
    stats = snapshot.stats
    said = (
        f"{snapshot.note} {counted(stats.size, 'key')} and "
        f"{counted(stats.tombstones, 'tombstone')} in {counted(stats.bucket_count, 'bucket')}: "
        f"load {stats.load_factor:.2f}, {snapshot.table.layout} layout, {snapshot.table.hash} hash."
    )
    if repeats := stats.size - stats.distinct_hashes:
        said += f" Keys that repeat another's whole hash: {repeats:,}."
    return said


def _answer(key: tuple[int, ...], trace: list[ProbeStep], snapshot: TableSnapshot) -> str:
    stats, found = snapshot.stats, trace[-1].key_matched
    probes = bold(counted(len(trace), "probe"))
    said = "Key " + bold(_key_text(key))
    if found:
        said += " is found in " + probes + f"; the mean is {stats.mean_hit_probes:.2f}. "
    else:
        said += " is " + bold("absent") + ", which takes " + probes + " to learn; "
        said += f"the mean for a miss is {stats.mean_miss_probes:.2f}. "
    if snapshot.table.layout == "slab":
        if len(trace) == 1:
            return said + "Its bucket's first slab settles it, so no key is faster."
        full = counted(len(trace) - 1, "full slab")
        return said + f"So many keys share its bucket that the search first reads {full}."
    if len(trace) == 1:
        return said + ("It sits in its home slot." if found else "Its home slot is empty.")
    erased = sum(step.state == "tombstone" for step in trace)
    passed = {"other key": len(trace) - 1 - erased, "tombstone": erased}
    return said + (
        f"Its home lies in a cluster of {counted(snapshot.cluster_length(trace), 'used slot')}, "
        f"so the search passes {' and '.join(counted(n, of) for of, n in passed.items() if n)}."
    )


def _steps(trace: list[ProbeStep], slabs: bool) -> str:
    def cells(probe: int) -> list[str]:
        step = trace[probe - 1]
        outcome = _outcome(step, slabs, last=probe == len(trace))
        return [f"{probe:,}", f"{step.slot:,}", step.state, outcome]

    rows = [cells(probe) for probe in range(1, min(len(trace), _MOST_STEPS) + 1)]
    if len(trace) > _MOST_STEPS + 1:
        rows.append(["…", "", "", f"{len(trace) - _MOST_STEPS - 1:,} more"])
    if len(trace) > _MOST_STEPS:
        rows.append(cells(len(trace)))
    return table(["probe", "slab" if slabs else "slot", "state", "what the search learns"], rows)


def _outcome(step: ProbeStep, slabs: bool, last: bool) -> str:
    if step.key_matched:
        return bold("fingerprint and key match: found")
    if last:
        return bold("the chain ends: absent" if slabs else "nothing lies beyond: absent")
    if step.state == "tombstone":
        return "an erased key was here: go on"
    if step.fingerprint_matched:
        return "the fingerprint matches, but the key does not: go on"
    return "no fingerprint matches: follow the link" if slabs else "another fingerprint: go on"
