"""Why this colour?"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import traitlets as t
from markupsafe import Markup

from voxlens.cloud import UNKNOWN_UNIT, PointCloud
from voxlens.inspection import Analyses, Analysis, Parameters
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.runtime import real_number, whole_number
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import Html, bold, row, spaced, styled, table_of
from voxlens.widgets._numbers import number
from voxlens.widgets._panel import Tab
from voxlens.widgets._reasons import Reasons, reasons
from voxlens.widgets._scene import Marks
from voxlens.widgets._traits import Refused, refusing


class _Field(NamedTuple):
    """A count has a `most`. `blank` says what an empty box stands for, if it may be empty."""

    label: str
    most: int = 0
    blank: str = ""
    is_length: bool = False


def _length(label: str, blank: str) -> _Field:
    return _Field(label, blank=blank, is_length=True)


_FIELDS = {
    "k": _Field("Neighbours, k", MOST_NEIGHBORS),
    "radius": _length("Radius", "any"),
    "outlier_k": _Field("Other points, k", MOST_NEIGHBORS - 1),
    "sigmas": _Field("Deviations"),
    "cluster_radius": _length("Cluster radius", "by the spacing"),
    "min_points": _Field("Points for a core", 2**31 - 1),
    "ground_k": _Field("Blend of k points", MOST_NEIGHBORS, blank="triangles"),
    "power": _Field("Blend's power", blank="2, if blended"),
    "ground_radius": _length("Reach", "50 m"),
    "cell": _length("Cell", "1 m"),
    "width": _length("Widest object", "40 m"),
    "slope": _Field("Slope"),
    "tolerance": _length("Off level by", "0.5 m"),
}
PARAMETERS = tuple(_FIELDS)
_OFFERED = ("normals", "planarity", "outliers", "clusters", "ground", "height above ground")
_DEFAULT = Parameters()


class AnalysisTab(Tab):
    """The parameters of what the dashboard computes, and the reasons for one point's result."""

    k, radius = t.Any(_DEFAULT.k), t.Any(None)
    outlier_k, sigmas = t.Any(_DEFAULT.outlier_k), t.Any(_DEFAULT.sigmas)
    cluster_radius, min_points = t.Any(None), t.Any(_DEFAULT.min_points)
    cell, width, slope, tolerance = t.Any(None), t.Any(None), t.Any(_DEFAULT.slope), t.Any(None)
    ground_k, power, ground_radius = t.Any(None), t.Any(None), t.Any(None)
    values = t.Any(read_only=True)

    def __init__(self, color_by: Callable[[str], None]) -> None:
        super().__init__()
        self._color_by = color_by
        self.shown: Analysis | None = None
        self._why: Reasons | None = None
        self._boxes = {
            name: self._number_box(name, field.label, int if field.most else float, field.blank)
            for name, field in _FIELDS.items()
        }
        self._offers = {
            name: self._message.button(
                name.capitalize(), partial(self._choose, name), reads_boxes=True
            )
            for name in _OFFERED
        }
        self._answer, self._note = styled(Html(), "answer"), styled(Html(), "note")
        self._charts, self._table = (Chart(), Chart()), styled(Html(), "table")
        self._lay_out(
            "analysis",
            row(*self._offers.values(), kind="chips"),
            row(*self._boxes.values()),
            self._message.lines,
            self._answer,
            row(*self._charts, kind="charts"),
            self._table,
            self._note,
        )

    def start(self, analyses: Analyses, is_new_scan: bool) -> None:
        """`is_new_scan` forgets the lengths, which were in the units of another scan."""
        self._analyses, self.shown = analyses, None
        self._showing: tuple | None = None
        for name, field in _FIELDS.items():
            if field.is_length and is_new_scan:
                setattr(self, name, None)
        for name, offer in self._offers.items():
            offer.layout.display = None if name in analyses.names.values() else "none"

    def parameters(self, **changes: Any) -> Parameters:
        present = {name: getattr(self, name) for name in _FIELDS}
        return Parameters(**present, up=self._analyses.up)._replace(**changes)

    def annotated(self) -> PointCloud:
        return self._analyses.annotated(self.parameters())

    def compute(self, coloring: str, up: str, **changes: Any) -> Analysis | None:
        name = self._analyses.names.get(coloring)
        if name is None:
            return None
        with self._message.working(f"Computing {name}"):
            return self._analyses.get(name, self.parameters(up=up, **changes))

    def show(self, coloring: str, up: str, point: int) -> None:
        if self._showing == (showing := (coloring, up, point, self.parameters())):
            return
        self._showing, self._analyses.up, self._is_drawn = showing, up, False
        self.shown, self._point = self.compute(coloring, up), point
        self._coloring, self._why = coloring, None
        for hidden in _FIELDS.keys() - (self.shown.uses if self.shown else ()):
            self._reset_control[hidden]()  # refused text could not be mended there
        if self.values is not (values := self.shown.values if self.shown else None):
            self.set_trait("values", values)

    @t.observe(*_FIELDS)
    def _on_parameter_changed(self, _: Any) -> None:
        if self.shown:
            self._changed()

    def marks(self) -> Marks | None:
        return why.marks if (why := self._reasons()) else None

    def _choose(self, name: str) -> None:
        self._color_by(next(shown for shown, of in self._analyses.names.items() if of == name))

    @t.validate(*_FIELDS)
    def _checked(self, proposal: Any) -> Any:
        name, value, field = proposal.trait.name, proposal.value, _FIELDS[proposal.trait.name]
        with refusing():
            is_blank = value is None and bool(field.blank)
            if field.most and not is_blank:
                value = whole_number(value, name, 1, field.most)
            elif not is_blank:
                value = real_number(value, name)
                if name in ("sigmas", "power") and not 0 <= value < math.inf:
                    raise Refused(f"{name} is {value:g}; expected a finite number, 0 or more")
                if name not in ("sigmas", "power") and not 0 < value < math.inf:
                    raise Refused(f"{name} is {value:g}; expected a positive, finite number")
            if self.shown:  # here, where an error still leaves everything as it was
                self.compute(self._coloring, self._analyses.up, **{name: value})
        return value

    def _reasons(self) -> Reasons | None:
        if self.shown and not self._why and np.isfinite(self.shown.points[self._point]).all():
            with self._message.working("Finding the neighbours"):
                self._why = reasons(self.shown, self._point)
        return self._why

    def _brief(self) -> str:
        return self.shown.name if self.shown else ""

    def _findings(self) -> list[str]:
        if not self.shown:
            return []
        subject, why = bold(f"Point {self._point}"), self._reasons()
        if why:
            return [subject + " " + Markup(why.own), why.overall]
        scan = self.shown.scan
        if np.isfinite(scan.points[self._point]).all():
            return [subject + " is " + bold("an outlier") + " by its class, and takes no part."]
        cause = "withheld" if scan.withheld[self._point] else "not finite"
        return [subject + f" takes no part, since it is {cause}."]

    def _invitation(self) -> str:
        values = self._analyses.scan.fields.get(self._coloring)
        said: str = "The points are coloured by " + bold(self._coloring)
        if values is not None:
            said = bold(f"Point {self._point}") + f" has {self._coloring} = "
            said += bold(number(values[self._point]))
        return (
            said + ". Choose something to compute, and click a point to see why it has its result."
        )

    def _label(self, name: str) -> str:
        scan, field = self._analyses.scan, _FIELDS[name]
        unit = scan.height_unit(self._analyses.up) if name == "tolerance" else scan.units[0]
        return (
            f"{field.label} ({unit})" if field.is_length and unit != UNKNOWN_UNIT else field.label
        )

    def _draw(self) -> None:
        why, uses = self._reasons(), self.shown.uses if self.shown else ()
        for name, box in self._boxes.items():
            box.description = self._label(name)
            box.layout.display = None if name in uses else "none"
        for name, offer in self._offers.items():
            chosen = self.shown and self.shown.name == name
            (offer.add_class if chosen else offer.remove_class)("vx-chosen")
        self._answer.value = spaced(self._findings()) or self._invitation()
        for position, chart in enumerate(self._charts):
            if why:
                chart.draw(why.charts[position])
            else:
                chart.value = ""
        self._table.value = table_of(why.columns if why else [])
        held = ", ".join(map(self._analyses.saved_as, self._analyses.computed))
        self._note.value = f"Download includes what has been computed: {held}." if held else ""
