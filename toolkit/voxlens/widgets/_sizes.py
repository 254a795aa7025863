"""Which voxel size?"""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
import traitlets as t

from voxlens.inspection import SizeSweep, SizeTrial, VoxelizedScan, coarsest_within
from voxlens.plot import by_voxel_size
from voxlens.runtime import counted, non_negative_number
from voxlens.widgets._html import bold, column, number, row, styled, table_of, text
from voxlens.widgets._notices import refusing
from voxlens.widgets._panel import Chart, Tab


class SizeTab(Tab):
    """The voxels and the error at each size, and the coarsest size within a `tolerance`."""

    tolerance = t.Any(None, allow_none=True)

    def __init__(self, use: Callable[[float], None]) -> None:
        super().__init__()
        self._sweep: SizeSweep | None = None
        self._answer, self._note = styled(w.HTML(), "answer"), styled(w.HTML(), "note")
        self._kept, self._errors, self._table = Chart(), Chart(), styled(w.HTML(), "table")
        self._box = self._number_box("tolerance", "Tolerance", blank="the error to allow")
        # Never disabled: a tolerance that is still in the box, or on its way, must count.
        self._use = self._message.button("Use it", lambda: use(self._to_use()), reads_boxes=True)
        charts = row(self._kept, self._errors, kind="charts")
        parts = self._message.lines, self._answer, charts, self._table, self._note
        self._lay_out("sizes", row(self._box, self._use), *parts)

    @property
    def trials(self) -> list[SizeTrial]:
        """The size, the voxels and the error of each size tried, finest first."""
        assert self._sweep
        with self._message.working("Trying each size") as progress:
            tried = self._sweep.trials(self.tolerance, self._state.settings.device, progress)
        return sorted({each.size: each for each in (*tried, self._present)}.values())

    @property
    def advised(self) -> float | None:
        """The coarsest of them within the tolerance, if there is one."""
        best = None if self.tolerance is None else coarsest_within(self.trials, self.tolerance)
        return best.size if best else None

    def show(self, state: VoxelizedScan, k: int) -> None:
        scan, attribute = state.settings.scan, state.settings.attribute
        error, before = state.restoration.overall_error(k), self._sweep and self._sweep.asked
        self._state, self._present = (
            state,
            SizeTrial(state.settings.voxel_size, len(state.grid), error),
        )
        self._error = "share of wrong" if state.restoration.has_labels else "RMS error in"
        self._error += f" {scan.titled(attribute)}"
        if before != (scan, attribute, k):
            self._sweep = SizeSweep(scan, attribute, k)
        if before and (before[0].given, before[1]) != (scan.given, attribute):
            with self._muting():
                self.tolerance = None  # which was in another unit
        self._changed()

    def _to_use(self) -> float:
        if self.tolerance is None:
            raise ValueError("Give a tolerance first")
        if (advised := self.advised) is None:
            raise ValueError(f"No size is within the tolerance of {self.tolerance:g}")
        return advised

    @t.validate("tolerance")
    def _checked(self, proposal: Any) -> float | None:
        if proposal.value is None:
            return None
        with refusing():
            return non_negative_number(proposal.value, "tolerance")

    @t.observe("tolerance")
    def _update(self, _: Any) -> None:
        if not self._muted:
            self._changed()

    def _brief(self) -> str:
        return f"tolerance {self.tolerance}"

    def _findings(self) -> list[str]:
        def kept(trial: SizeTrial) -> str:
            share = trial.voxels / (len(self._state.grid.inverse) - self._state.grid.dropped)
            return (
                f"keeps {counted(trial.voxels, 'voxel')}, {100 * share:.3g}% of the points, and "
                f"the {text(self._error)} is {bold(number(trial.error, 3))}."
            )

        said = f"Voxel size {bold(f'{self._present.size:g}')} {kept(self._present)}"
        if self.tolerance is None:
            return [said, "Give a tolerance to find the coarsest size within it."]
        trials, within = self.trials, f"within the tolerance of {self.tolerance:g}"
        best = coarsest_within(trials, self.tolerance)
        if best is None:
            return [said, f"No size is {within}: even {trials[0].size:g} {kept(trials[0])}"]
        if best == self._present:
            return [said, f"It is the coarsest size tried that is {within}."]
        return [said, f"The coarsest {within} is {bold(f'{best.size:g}')}: it {kept(best)}"]

    def _draw(self) -> None:
        trials, advised, scan = self.trials, self.advised, self._state.settings.scan
        sizes, voxels, errors = (list(each) for each in zip(*trials, strict=True))
        size, present = f"voxel size ({scan.units[0]})", self._present.size
        self._answer.value = " ".join(self._findings())
        self._use.description = "Use it" if advised is None else f"Use {advised:g}"
        self._kept.draw(by_voxel_size, ("Voxels kept", size, "voxels"), sizes, voxels, present)
        words = "Error", size, self._error
        self._errors.draw(by_voxel_size, words, sizes, errors, present, self.tolerance)
        notes = {advised: "advised"} | {present: "this size" + ", advised" * (advised == present)}
        self._table.value = table_of(
            [
                (size, [f"{each:g}" for each in sizes]),
                ("voxels", [f"{count:,}" for count in voxels]),
                (self._error, column(errors, 3, least=True)),
                ("", [bold(notes.get(each, "")) for each in sizes]),
            ]
        )
        self._note.value = (
            "At each size the attribute is pooled into voxels and restored to every point, as in "
            "the first tab. Choose another under Interpolate."
        )
