"""Why one point has its result, as plain data. The dashboard draws any of it in the same way."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Values = np.ndarray | Sequence[Any]

_NO_ROWS = np.empty(0, np.intp)


class Strong(NamedTuple):
    """Words of a sentence that stand out."""

    text: str


Words = list[str | Strong]


class Scatter(NamedTuple):
    """A chart of a few values.

    Attributes:
        levels: up to two named values of y, which are drawn as lines.
        own: the x and y of the point itself.
        least_height: the least range of y to show, so that a flat spread looks flat.
    """

    title: str
    x_label: str
    y_label: str
    x: Values
    y: Values
    levels: Mapping[str, float]
    own: tuple[float, float] | None = None
    least_height: float = 0.0


class Means(NamedTuple):
    """A chart of two samples, each with a name, values of x and y, and a mean of y.

    `uncertainty` is that of the difference between the means. It and the second mean may be NaN.
    """

    title: str
    x_label: str
    y_label: str
    names: Sequence[str]
    x: Sequence[np.ndarray]
    y: Sequence[np.ndarray]
    means: Sequence[float]
    uncertainty: float


class Histogram(NamedTuple):
    """A chart of a value over all points. It has one or two `marks`, the point's own last."""

    label: str
    values: np.ndarray
    marks: Mapping[str, float]


class Column(NamedTuple):
    """A column of the table. It holds numbers or text; a share is drawn as a bar."""

    name: str
    values: Values
    digits: int = 4
    is_share: bool = False


class Group(NamedTuple):
    """One scan's points, to mark in a colour of their own. `ring` is a line around their mean."""

    name: str
    places: np.ndarray
    ring: np.ndarray | None


class Evidence(NamedTuple):
    """All that the dashboard shows when a point is clicked.

    Attributes:
        about_point: completes a sentence that begins "Point 12 ". More sentences may follow.
        about_scan: sentences about the result as a whole.
        neighbors: the rows of the points that decide the result, to mark in the 3-D view.
        others: the rows of points to mark in a second colour.
        spokes: whether to draw a line from the point to each marked point.
        lines: further lines, each an array of places like those of `Result.points`.
        face: the corners of a polygon to fill.
        charts: up to two.
        columns: of the table, which usually has a row for each neighbour.
        groups: none or two, which have the colours of a chart of `Means`.
    """

    about_point: Words
    about_scan: str = ""
    neighbors: np.ndarray = _NO_ROWS
    others: np.ndarray = _NO_ROWS
    spokes: bool = True
    lines: Sequence[np.ndarray] = ()
    face: np.ndarray | None = None
    charts: Sequence[Scatter | Means | Histogram] = ()
    columns: Sequence[Column] = ()
    groups: Sequence[Group] = ()
