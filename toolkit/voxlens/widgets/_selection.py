"""The lassos that make up a view's selection."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from voxlens.inspection import Lasso, Viewpoint
from voxlens.widgets._staged import Staged


class Stroke(NamedTuple):
    """One lasso. Its fields are plain values, so that a page can keep it as JSON.

    Attributes:
        viewpoint: the fields of a `Viewpoint`.
        corners: of its outline.
        mode: "new" begins a selection, and "add" and "remove" change it.
        names: of the layers that were switched on when it was drawn.
    """

    viewpoint: list[Any]
    corners: list[list[float]]
    mode: str
    names: list[str]


def selection_of(name: str, staged: Staged, strokes: Iterable[Stroke]) -> np.ndarray:
    """Return a layer's mask after some more strokes."""
    mask = staged.selected
    for viewpoint, corners, mode, names in strokes:
        if mode == "new":
            mask = np.zeros(len(mask), bool)
        if corners and name in names and staged.layer.is_points:
            lasso = Lasso(Viewpoint(*viewpoint), np.array(corners))
            held = lasso.holds(staged.layer.points, staged.lengths)
            mask = mask & ~held if mode == "remove" else mask | held
    return mask
