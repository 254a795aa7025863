"""Drawing any job's `Evidence`."""

import numpy as np
from markupsafe import Markup

from voxlens.jobs import Column, Evidence, Histogram, Means, Scatter, Strong, column
from voxlens.plot import beside_levels, two_means, value_histogram
from voxlens.widgets._chart import Chart
from voxlens.widgets._html import bold, share_bar, table_of
from voxlens.widgets._marks import Marks


def sentences_of(evidence: Evidence, point: int) -> list[str]:
    parts = (bold(part.text) if isinstance(part, Strong) else part for part in evidence.about_point)
    return [bold(f"Point {point}") + " " + Markup().join(parts), evidence.about_scan]


def marks_of(evidence: Evidence, point: int, points: np.ndarray) -> Marks:
    return Marks(
        f"point {point}",
        points[point],
        points[evidence.neighbors],
        points[evidence.others],
        evidence.lines,
        evidence.face,
        evidence.spokes,
        evidence.groups,
    )


def table_of_evidence(evidence: Evidence) -> Markup:
    return table_of([(each.name, _cells(each)) for each in evidence.columns])


def _cells(data: Column) -> list[str]:
    if data.is_share:
        return [share_bar(share) for share in np.asarray(data.values)]
    return column(data.values, data.digits)


def draw_chart(chart: Chart, data: Scatter | Means | Histogram | None) -> None:
    if isinstance(data, Scatter):
        labels = data.title, data.x_label, data.y_label
        values = data.x, data.y, data.levels, data.own
        chart.draw(beside_levels, labels, *values, least_height=data.least_height)
    elif isinstance(data, Means):
        labels = data.title, data.x_label, data.y_label
        chart.draw(two_means, labels, data.names, data.x, data.y, data.means, data.uncertainty)
    elif isinstance(data, Histogram):
        chart.draw(value_histogram, ("All points", data.label, "count"), data.values, data.marks)
    else:
        chart.value = Markup()
