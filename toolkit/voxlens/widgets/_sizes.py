"""Which voxel size?"""

from collections.abc import Callable
from typing import Any

import traitlets as t

from voxlens.cloud import UNKNOWN_UNIT
from voxlens.inspection import SizeSweep, SizeTrial, VoxelizedScan, coarsest_within
from voxlens.jobs import column, number
from voxlens.plot import by_voxel_size
from voxlens.runtime import counted
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import Html, bold, row, spaced, styled, table_of
from voxlens.widgets._number_box import PERCENT
from voxlens.widgets._panel import Tab
from voxlens.widgets._traits import Number


class SizeTab(Tab):
    """Shows the voxels and the error at each size, and the coarsest size within a `tolerance`.

    For labels, `tolerance` and the errors of `trials` are shares. The page shows percentages.
    """

    tolerance = Number(None, min=0, allow_none=True)

    def __init__(self, use_size: Callable[[float], None]) -> None:
        super().__init__()
        self._sweep: SizeSweep | None = None
        self._shown_tolerance: float | None = None
        self._answer, self._note = styled(Html(), "answer"), styled(Html(), "note")
        self._kept, self._errors, self._table = Chart(), Chart(), styled(Html(), "table")
        self._box = self._number_box("tolerance", "Tolerance", blank="the error to allow")
        # The button is never disabled, since a tolerance that is still being typed must count.
        self._use = self._message.button(
            "Use it", lambda: use_size(self._size_to_use()), reads_boxes=True
        )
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
        before, scan, attribute = self._sweep, state.settings.scan, state.settings.attribute
        if before and (self._state, before.k) == (state, k):
            return
        self._state: VoxelizedScan = state
        self._is_drawn = False
        if not before or (before.scan, before.attribute, before.k) != (scan, attribute, k):
            self._sweep = SizeSweep(scan, attribute, k)
        if before and (before.scan.given, before.attribute) != (scan.given, attribute):
            self._shown_tolerance = self.tolerance = None  # the old one was in another unit
        if self._box.unit != self._unit:
            self._box.unit = self._unit
            self._box.description = f"Tolerance ({self._unit})" if self._unit else "Tolerance"
            self._reset_control["tolerance"]()

    @property
    def _unit(self) -> str:
        """The unit of the error in the page, if it is known."""
        scan, attribute = self._state.settings.scan, self._state.settings.attribute
        if self._state.restoration.has_labels:
            return PERCENT
        if attribute in scan.cloud.attributes:
            return ""
        unit = scan.units["xyz".index(attribute)]
        return "" if unit == UNKNOWN_UNIT else unit

    def _as_shown(self, error: float) -> float:
        return 100 * error if self._unit == PERCENT else error

    @property
    def _within(self) -> str:
        assert self.tolerance is not None
        return f"within the tolerance of {self._as_shown(self.tolerance):g}{self._percent_sign}"

    @property
    def _percent_sign(self) -> str:
        return PERCENT if self._unit == PERCENT else ""

    @property
    def _present(self) -> SizeTrial:
        """The dashboard's own voxel size, as a trial."""
        assert self._sweep
        error = self._state.restoration.overall_error(self._sweep.k)
        return SizeTrial(self._state.settings.voxel_size, len(self._state.grid), error)

    @property
    def _error_name(self) -> str:
        attribute = self._state.settings.scan.titled(self._state.settings.attribute)
        if self._state.restoration.has_labels:
            return f"share of wrong {attribute}"
        return f"RMS error in {attribute}"

    def _size_to_use(self) -> float:
        if self.tolerance is None:
            raise ValueError("Give a tolerance first")
        if (advised := self.advised) is None:
            raise ValueError(f"No size is {self._within}")
        return advised

    @t.observe("tolerance")
    def _on_tolerance_changed(self, _: Any) -> None:
        if self.tolerance != self._shown_tolerance:
            self._shown_tolerance = self.tolerance
            self._changed()

    def _brief(self) -> str:
        return f"tolerance {self.tolerance}"

    def _findings(self) -> list[str]:
        def kept(trial: SizeTrial) -> str:
            share = trial.voxels / (len(self._state.grid.inverse) - self._state.grid.dropped)
            said = f" keeps {counted(trial.voxels, 'voxel')}, {100 * share:.3g}% of the points, "
            error = number(self._as_shown(trial.error), 3) + self._percent_sign
            return said + f"and the {self._error_name} is " + bold(error) + "."

        said = "Voxel size " + bold(f"{self._present.size:g}") + kept(self._present)
        if self.tolerance is None:
            return [said, "Give a tolerance to find the coarsest size within it."]
        trials, within = self.trials, self._within
        best = coarsest_within(trials, self.tolerance)
        if best is None:
            return [said, f"No size is {within}: even {trials[0].size:g}" + kept(trials[0])]
        if best == self._present:
            return [said, f"It is the coarsest size tried that is {within}."]
        return [said, f"The coarsest {within} is " + bold(f"{best.size:g}") + ": it" + kept(best)]

    def _draw(self) -> None:
        trials, advised, scan = self.trials, self.advised, self._state.settings.scan
        sizes, voxels, errors = (list(each) for each in zip(*trials, strict=True))
        size, present = f"voxel size ({scan.units[0]})", self._present.size
        self._answer.value = spaced(self._findings())
        self._use.description = "Use it" if advised is None else f"Use {advised:g}"
        self._kept.draw(by_voxel_size, ("Voxels kept", size, "voxels"), sizes, voxels, present)
        errors = [self._as_shown(error) for error in errors]
        tolerance = None if self.tolerance is None else self._as_shown(self.tolerance)
        name = f"{self._error_name} ({PERCENT})" if self._unit == PERCENT else self._error_name
        self._errors.draw(by_voxel_size, ("Error", size, name), sizes, errors, present, tolerance)
        notes = {advised: "advised", present: "this size"}
        if advised == present:
            notes[present] = "this size, advised"
        self._table.value = table_of(
            [
                (size, [f"{each:g}" for each in sizes]),
                ("voxels", [f"{count:,}" for count in voxels]),
                (name, column(errors, 3, least=True)),
                ("", [bold(notes.get(each, "")) for each in sizes]),
            ]
        )
        self._note.value = (
            "At each size the attribute is pooled into voxels and restored to every point, as in "
            "the first tab. Choose another under Interpolate."
        )
