"""Points in a scratch file, in small blocks of neighbours that each have a box.

A request reads only the blocks that it meets, so its time follows its answer and not the file.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.tiles._boxes import meeting, rows_in
from voxlens.tiles._footprint import Footprint
from voxlens.tiles._parts import Part
from voxlens.tiles._scratch import mapped_arrays, save_arrays

_BLOCK_SIZE = 512


def save_in_blocks(path: Path, part: Part, rows: np.ndarray) -> None:
    """Saves these rows, whose points are finite."""
    part = part.take(_in_blocks(part.cloud.points, rows))
    places, starts = part.cloud.points[:, :2], np.arange(0, len(rows), _BLOCK_SIZE)
    boxes = np.hstack([np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts)])
    save_arrays(path, boxes.astype(np.float64), *part.as_arrays())


def saved_points_in(path: Path, box: Any, footprint: Footprint | None) -> Part:
    """The points in a box, sorted by id. Those far from the footprint may be left out."""
    boxes, *arrays = mapped_arrays(path)
    saved, blocks = Part.of_arrays(arrays), meeting(boxes, box)
    if footprint and footprint.is_worth_testing(len(blocks) * _BLOCK_SIZE):
        blocks = blocks[footprint.reaches(boxes[blocks])]
    rows = (blocks[:, None] * _BLOCK_SIZE + np.arange(_BLOCK_SIZE)).ravel()
    rows = rows[rows < len(saved.ids)]
    rows = rows[rows_in(saved.cloud.points.take(rows, axis=0), box)]
    return saved.take(rows[np.argsort(saved.ids[rows])])


def _in_blocks(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Sort-tile-recursive packing: the rows are cut into slabs by x, and each is sorted by y."""
    rows = rows[np.argsort(points[rows, 0])]
    size, y = _BLOCK_SIZE * (math.isqrt(len(rows) // _BLOCK_SIZE) + 1), points[rows, 1]
    for start in range(0, len(rows), size):
        slab = slice(start, start + size)
        rows[slab] = rows[slab][np.argsort(y[slab])]
    return rows
