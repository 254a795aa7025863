"""Triangles to draw: those of a raster, and fewer where a mesh has too many."""

import math

import numpy as np

from voxlens.cloud import is_finite
from voxlens.display import sample_rows
from voxlens.voxels import voxelize


def grid_faces(known: np.ndarray) -> np.ndarray:
    """Return triangles between the known cells of a grid, whose cells are numbered row by row."""
    cells = np.arange(known.size, dtype=np.int32).reshape(known.shape)
    places = [np.s_[:-1, :-1], np.s_[1:, :-1], np.s_[1:, 1:], np.s_[:-1, 1:]]  # around a square
    corners, has = [cells[place] for place in places], [known[place] for place in places]
    faces = []
    for skipped in range(4):
        a, b, c = ((skipped + step) % 4 for step in (1, 2, 3))
        is_drawn = has[a] & has[b] & has[c]
        if skipped % 2:  # a whole square has its two triangles already
            is_drawn &= ~has[skipped]
        faces.append(np.stack([corners[each][is_drawn] for each in (a, b, c)], axis=1))
    return np.concatenate(faces)


class Faces:
    """A mesh's triangles, of which at most about `most` are drawn at once.

    Attributes:
        exact: (m, 3) rows of vertices.
        coarse: fewer triangles over some of the same vertices, or `exact` if those are few enough.
        loose: a sample of the finite vertices that are in no triangle.
    """

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, most: int) -> None:
        finite = is_finite(vertices)
        self.exact = faces if finite.all() else faces.compress(~_touch(faces, ~finite), axis=0)
        self.coarse, self._most = _clustered(vertices, self.exact, most), most
        finite[self.exact] = False
        loose = np.flatnonzero(finite)
        self.loose = loose[sample_rows(len(loose), most // 2)]

    def for_view(self, in_view: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the triangles to draw, and whether they are exact at the vertices in view."""
        if np.count_nonzero(in_view) <= self._most:
            near = self.exact.compress(_touch(self.exact, in_view), axis=0)
            if len(near) <= self._most:
                far = self.coarse.compress(~_touch(self.coarse, in_view), axis=0)
                return np.concatenate([near, far]), True
        return self.coarse, False


def _touch(faces: np.ndarray, marked: np.ndarray) -> np.ndarray:
    corners = marked[faces]
    return corners[:, 0] | corners[:, 1] | corners[:, 2]


def _clustered(vertices: np.ndarray, faces: np.ndarray, most: int) -> np.ndarray:
    """Merge the vertices in each voxel into one of them, until few enough triangles are left."""
    if len(faces) <= most:
        return faces
    a, b, c = np.moveaxis(vertices[faces[sample_rows(len(faces), 2000)]].astype(np.float64), 1, 0)
    longest = np.linalg.norm([a - b, b - c, c - a], axis=2).max(axis=0)
    size = float(np.median(longest[longest > 0])) if longest.any() else 1.0
    lowest = vertices[is_finite(vertices)].min(axis=0)  # so that one voxel holds all in the end
    while len(faces) > most:
        size *= max(math.sqrt(len(faces) / most), 1.2)
        grid = voxelize(vertices, size, origin=lowest, device="host")
        merged = grid.select("nearest")[grid.inverse][faces]
        first, second, third = merged.T
        faces = merged.compress((first != second) & (second != third) & (third != first), axis=0)
    return faces
