"""What an inspector draws over the 3-D view, to explain one point."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.display import sample_rows
from voxlens.jobs import Group
from voxlens.plot import BLUE, INK, SCAN_COLORS, VERMILION
from voxlens.runtime import counted
from voxlens.widgets._html import encodable
from voxlens.widgets._layers import box_corners, in_3d

# An edge joins two corners that differ in one coordinate, which is one bit of their numbers.
_EDGES = [[a, b] for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
_MOST_OF_A_GROUP = 500  # each dot is a shape in the page, which is made again for every frame


class Marks(NamedTuple):
    """What is drawn for the chosen point, with z in the unit of x.

    Attributes:
        name: the point's label.
        neighbors: places that are marked in blue.
        others: places that are marked in black.
        lines: each is an array of places to join.
        face: the corners of a polygon to fill.
        spokes: whether to draw a line from the point to each marked place.
        groups: an earlier and a later scan's places, which a key in the picture names.
    """

    name: str
    point: np.ndarray
    neighbors: np.ndarray
    others: np.ndarray
    lines: Sequence[np.ndarray] = ()
    face: np.ndarray | None = None
    spokes: bool = True
    groups: Sequence[Group] = ()

    def places(self) -> np.ndarray:
        """Return the places for the camera to keep in view, the point first."""
        face = [] if self.face is None else [self.face]
        # The lines around groups reach far beyond their points, so they may fill the picture.
        lines = [(line + self.point) / 2 for line in self.lines] if self.groups else self.lines
        parts = self.point[None], self.neighbors, self.others, *face, *lines
        return np.vstack([in_3d(np.asarray(part)) for part in parts])

    def for_canvas(self) -> dict[str, Any]:
        dots = in_3d(np.vstack([self.point, self.neighbors, self.others]))
        colors = [VERMILION] + [BLUE] * len(self.neighbors) + [INK] * len(self.others)
        lines = [in_3d(line) for line in self.lines]
        if self.spokes:
            lines += [dots[[0, end]] for end in range(1, len(dots))]
        return {
            "label": encodable(self.name),
            "dots": list(zip(dots.tolist(), colors, strict=True)),
            "lines": [line.tolist() for line in lines],
            "face": [] if self.face is None else in_3d(self.face).tolist(),
            "groups": list(map(_for_canvas, self.groups, SCAN_COLORS)),
        }


def _for_canvas(group: Group, color: str) -> dict[str, Any]:
    count = len(group.places)
    label = f"{group.name}: {counted(count, 'point')}"
    if count > _MOST_OF_A_GROUP:
        label += f" ({_MOST_OF_A_GROUP} drawn)"
    return {
        "label": label if group.ring is None else f"{label}, with a ring at the mean",
        "color": color,
        "dots": group.places[sample_rows(count, _MOST_OF_A_GROUP)].tolist(),
        "ring": [] if group.ring is None else group.ring.tolist(),
    }


def box_edges(box: np.ndarray) -> list[np.ndarray]:
    """Return the edges of the box between two opposite corners."""
    corners = box_corners(box)
    return [corners[edge] for edge in _EDGES]
