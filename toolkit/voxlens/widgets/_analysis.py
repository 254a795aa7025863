"""Why this colour? This tab's traits, controls and buttons are made from the jobs' definitions."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import traitlets as t

from voxlens.cloud import UNKNOWN_UNIT, PointCloud, unit_sizes
from voxlens.inspection import Analyses
from voxlens.jobs import Evidence, Job, Kind, Parameter, Result, evidence_for, number, parameters_of
from voxlens.widgets._chart import Chart
from voxlens.widgets._evidence import draw_chart, marks_of, sentences_of, table_of_evidence
from voxlens.widgets._html import Html, bold, row, spaced, styled
from voxlens.widgets._marks import Marks
from voxlens.widgets._number_box import NumberBox
from voxlens.widgets._panel import Tab
from voxlens.widgets._traits import refusing

_LABEL_PIXELS = 6  # a character. A label floats over its box, and so does not widen it


class _ParameterTrait(t.TraitType[int | float | None, Any]):
    """A job's parameter. It may be None, for a blank box, if its default is no plain number."""

    def __init__(self, job: Job, parameter: Parameter) -> None:
        self.parameter = parameter
        start = job.default_of(parameter) if parameter.starts_at is None else parameter.starts_at
        if parameter.default_in_words or not isinstance(start, int | float) or math.isinf(start):
            start = None
        super().__init__(start, allow_none=start is None)

    def validate(self, obj: Any, value: Any) -> int | float:
        with refusing():
            return self.parameter.checked(value)


def analysis_tab(jobs: Sequence[Job], color_by: Callable[[str], None]) -> "AnalysisTab":
    """Make the tab, with a trait for each parameter. Parameters of one name share a trait."""
    traits: dict[str, _ParameterTrait] = {}
    for job in jobs:
        for parameter in job.parameters:
            if hasattr(AnalysisTab, parameter.name):
                raise ValueError(
                    f"the job {job.name} has a parameter {parameter.name}, which is the name of a "
                    "member of the dashboard's tab; rename it, and set its keyword"
                )
            traits.setdefault(parameter.name, _ParameterTrait(job, parameter))

    # traitlets looks for traits and their validators in the class, so each tab has its own.
    validator = t.validate(*traits)(AnalysisTab._check_parameter)
    members = {**traits, "_validator": validator, "__module__": __name__}
    with_traits = type("AnalysisTab", (AnalysisTab,), members)
    return with_traits(jobs, parameters_of(jobs), color_by)


class AnalysisTab(Tab):
    """Has the parameters of what the dashboard computes, and the evidence for one point's result.

    `shown` is the result that the points are coloured by, if they are coloured by one.
    """

    values = t.Instance(np.ndarray, allow_none=True, read_only=True)
    shown: Result | None = None

    def __init__(
        self, jobs: Sequence[Job], parameters: dict[str, Parameter], color_by: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._parameters, self._color_by = parameters, color_by
        self._boxes = {name: self._parameter_box(each) for name, each in parameters.items()}
        self._buttons = {
            layer.name: self._message.button(
                layer.name.capitalize(), partial(self._choose, layer.name), reads_boxes=True
            )
            for job in jobs
            for layer in job.shown_layers
            if layer.has_button
        }
        self._answer, self._note = styled(Html(), "answer"), styled(Html(), "note")
        self._charts, self._table = (Chart(), Chart()), styled(Html(), "table")
        self._lay_out(
            "analysis",
            row(*self._buttons.values(), kind="chips"),
            row(*self._boxes.values()),
            self._message.lines,
            self._answer,
            row(*self._charts, kind="charts"),
            self._table,
            self._note,
        )
        self.observe(self._on_parameter_changed, list(parameters))

    def _parameter_box(self, parameter: Parameter) -> NumberBox:
        kind = int if parameter.kind is Kind.COUNT else float
        blank = ""
        if self.traits()[parameter.name].allow_none:
            blank = parameter.default_in_words or "default"
        return self._number_box(parameter.name, parameter.label, kind, blank)

    @property
    def options(self) -> dict[str, Any]:
        """The value of each parameter, by its name."""
        return {name: getattr(self, name) for name in self._parameters}

    # What the dashboard calls

    def start(self, analyses: Analyses, is_new_scan: bool) -> None:
        """Take in a scan. A new one resets the lengths, which were in the unit of the last."""
        self._analyses, self.shown = analyses, None
        self._showing: tuple[Any, ...] = ()
        for name, parameter in self._parameters.items():
            if is_new_scan and parameter.has_unit:
                setattr(self, name, self.traits()[name].default_value)
        for name, button in self._buttons.items():
            button.layout.display = None if name in analyses.names.values() else "none"

    def compute(self, coloring: str, up: str, **changes: Any) -> Result | None:
        """Return the result for a value of `color_by`, or None if that is no job's."""
        name, options = self._analyses.names.get(coloring), self.options | changes
        if name is None:
            return None
        if self._analyses.is_current(name, options, up):
            return self._analyses.get(name, options, up)
        with self._message.working(f"Computing {name}"):
            return self._analyses.get(name, options, up)

    def show(self, coloring: str, up: str, point: int) -> None:
        result = self.compute(coloring, up)
        if self._showing == (coloring, up, point, result):
            return
        self._showing = coloring, up, point, result
        self._coloring, self._up, self._point, self.shown = coloring, up, point, result
        self._cached_evidence: Evidence | None = None
        self._is_drawn = False
        self._fit_lengths()
        for hidden in self._parameters.keys() - self._names_in_use():
            self._reset_control[hidden]()  # refused text could not be corrected in a hidden box
        values = result.values if result else None
        if values is not self.values:
            self.set_trait("values", values)

    def marks(self) -> Marks | None:
        evidence = self._evidence()
        return marks_of(evidence, self._point, self._analyses.scan.points) if evidence else None

    def annotated(self) -> PointCloud:
        """Return the scan with all that has been computed, at the present parameters."""
        return self._analyses.annotated(self.options, self._up)

    # The user's actions

    def _choose(self, name: str) -> None:
        self._color_by(self._analyses.coloring_of(name))

    def _check_parameter(self, proposal: Any) -> Any:
        if self.shown:  # compute here, where an error leaves everything as it was
            with refusing():
                self.compute(self._coloring, self._up, **{proposal.trait.name: proposal.value})
        return proposal.value

    def _on_parameter_changed(self, _: Any) -> None:
        if self.shown:
            self._changed()

    # Drawing

    def _names_in_use(self) -> set[str]:
        if not self.shown:
            return set()
        return {parameter.name for parameter in self._analyses.parameters_of(self.shown.layer.name)}

    def _evidence(self) -> Evidence | None:
        """Return None if no result is shown, or if the point is withheld or not finite."""
        if not self.shown or not np.isfinite(self.shown.points[self._point]).all():
            return None
        if not self._cached_evidence:
            with self._message.working("Finding the neighbours"):
                self._cached_evidence = evidence_for(self.shown, self._point)
        return self._cached_evidence

    def _brief(self) -> str:
        return self.shown.layer.name if self.shown else ""

    def _findings(self) -> list[str]:
        if not self.shown:
            return []
        if evidence := self._evidence():
            return sentences_of(evidence, self._point)
        cause = "withheld" if self._analyses.scan.withheld[self._point] else "not finite"
        return [bold(f"Point {self._point}") + f" takes no part, since it is {cause}."]

    def _invitation(self) -> str:
        values = self._analyses.scan.fields.get(self._coloring)
        if values is None:
            said = "The points are coloured by " + bold(self._coloring)
        else:
            said = bold(f"Point {self._point}") + f" has {self._coloring} = "
            said += bold(number(values[self._point]))
        return said + (
            ". Choose something to compute, and click a point to see why it has its result."
        )

    def _fit_lengths(self) -> None:
        """Give each box for a length the scan's unit, and its default in that unit."""
        scan = self._analyses.scan
        across, _, up = unit_sizes(scan.cloud.crs)
        for name, parameter in self._parameters.items():
            if not parameter.has_unit:
                continue
            box, unit, metres = self._boxes[name], scan.units[0], across
            if parameter.kind is Kind.HEIGHT and self._up == "z":
                unit, metres = scan.units[-1], up
            box.unit = "" if unit == UNKNOWN_UNIT else unit
            box.description = f"{parameter.label} ({unit})" if box.unit else parameter.label
            box.layout.min_width = f"{_LABEL_PIXELS * len(box.description)}px"
            if parameter.metres:
                length = float(f"{parameter.metres / metres:.3g}")
                box.placeholder = f"{length:g} {box.unit}".strip()
            elif parameter.is_from_spacing and not parameter.default_in_words:
                box.placeholder = "by the spacing"
                if name in self._names_in_use() and self.shown and getattr(self, name) is None:
                    length = self.shown.arguments[parameter.argument]
                    box.placeholder = f"{length:g} {box.unit}".strip()

    def _draw(self) -> None:
        in_use = self._names_in_use()
        for name, box in self._boxes.items():
            box.layout.display = None if name in in_use else "none"
        for name, button in self._buttons.items():
            if self.shown and self.shown.layer.name == name:
                button.add_class("vx-chosen")
            else:
                button.remove_class("vx-chosen")

        self._answer.value = spaced(self._findings()) or self._invitation()
        evidence = self._evidence()
        charts = evidence.charts[: len(self._charts)] if evidence else ()
        for chart, data in itertools.zip_longest(self._charts, charts):
            draw_chart(chart, data)
        self._table.value = table_of_evidence(evidence) if evidence else ""
        held = ", ".join(self._analyses.saved_names().values())
        self._note.value = f"Download includes what has been computed: {held}." if held else ""
