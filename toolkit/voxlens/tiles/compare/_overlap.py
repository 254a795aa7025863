"""Which later tiles each earlier one reaches, and refusing surveys that do not overlap."""

import numpy as np

from voxlens.cloud import Bounds
from voxlens.io import read_chunks
from voxlens.tiles._boxes import declared_boxes, union, with_rounding
from voxlens.tiles._passes import LoadedTile
from voxlens.tiles._reading import Tile, naming
from voxlens.tiles._workspace import Workspace
from voxlens.tiles.compare._tile import Comparison

_SAMPLE = 1000  # points of each tile, which show whether its header's box is stale


def check_declared_overlap(earlier: list[Tile], later: list[Tile], buffer: float) -> None:
    """Goes by the headers' boxes, if every tile has one that fits its first points."""
    earlier, later = ([tile for tile in each if tile.points != 0] for each in (earlier, later))
    earlier_boxes, later_boxes = declared_boxes(earlier), declared_boxes(later)
    boxes = np.vstack([earlier_boxes, later_boxes])
    if np.isnan(boxes).any() or _any_overlap(earlier_boxes, later_boxes, buffer):
        return
    if all(map(_starts_in, earlier + later, with_rounding(boxes))):
        raise _no_overlap(earlier_boxes, later_boxes)


def later_tiles_reached(work: Workspace, comparison: Comparison) -> list[list[int]]:
    """For each earlier tile, the later ones that lend it a point. Refuses if none overlap.

    Boxes cannot tell this, since those of slanting strips overlap where the strips do not.
    """
    earlier, later = comparison.earlier.survey, comparison.later
    if not _any_overlap(earlier.boxes, later.boxes, comparison.buffer):
        raise _no_overlap(earlier.boxes, later.boxes)
    reached = work.each("matching tiles", _reached_by, comparison, range(len(earlier.tiles)))
    if not any(reached):
        raise _no_overlap(earlier.boxes, later.boxes)
    return reached


def _reached_by(comparison: Comparison, number: int) -> list[int]:
    tile, reached = LoadedTile(comparison.earlier, number), set[int]()
    with naming(tile.path):
        for part in tile.surroundings(comparison.job, revised=False).points_of(comparison.later):
            reached.update(np.flatnonzero(np.bincount(part.tiles)).tolist())
    return sorted(reached)


def _any_overlap(earlier: np.ndarray, later: np.ndarray, buffer: float) -> bool:
    """Tiles that merely lie side by side do not overlap.

    But the box of a wall may be so thin that it has moved clear of itself, so there it is enough to
    lie within the buffer.
    """
    later_sizes = later[:, 2:] - later[:, :2]
    for box in earlier:
        shared = np.minimum(box[2:], later[:, 2:]) - np.maximum(box[:2], later[:, :2])
        is_thin = np.minimum(box[2:] - box[:2], later_sizes) <= buffer
        if np.where(is_thin, shared >= -buffer, shared > 0).all(axis=1).any():
            return True
    return False


def _starts_in(tile: Tile, box: np.ndarray) -> bool:
    return bool(Bounds(*box).covers(next(read_chunks(tile.path, _SAMPLE)).points).all())


def _no_overlap(earlier: np.ndarray, later: np.ndarray) -> ValueError:
    for name, boxes in (("before", earlier), ("after", later)):
        if np.isnan(boxes).all():
            return ValueError(f"no tile of {name} has a finite point; check that survey's files")
    extents = f"before spans {_described(union(earlier))}, and after {_described(union(later))}"
    if union(earlier).meets(union(later)):
        return ValueError(
            f"the surveys do not overlap: {extents}, but no two of their tiles cover the same "
            "ground with points that are not withheld or noise. Give the tiles of one area for both"
        )
    return ValueError(
        f"the surveys do not overlap: {extents}. Give the tiles of one area for both. If they are "
        "in different systems, voxlens convert --crs CRS --to-crs CRS brings one into the other's"
    )


def _described(box: Bounds) -> str:
    return f"x {box.xmin:.9g} to {box.xmax:.9g} and y {box.ymin:.9g} to {box.ymax:.9g}"
