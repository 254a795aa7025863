"""The cells of a survey's raster, and refusing one that would be absurdly large."""

import numpy as np

from voxlens.cloud import Bounds, is_usable
from voxlens.survey import Cells
from voxlens.tiles._boxes import OUTWARD, as_boxes, declared_boxes, union
from voxlens.tiles._reading import Tile, TileReader
from voxlens.tiles._roles import Census


def check_declared_extent(reader: TileReader, tiles: list[Tile], resolution: float) -> None:
    """Goes by the headers' boxes. Those hold noise too, so it reads the outermost tiles first."""
    boxes, measured = declared_boxes(tiles), set[int]()
    points = sum(tile.most_points for tile in tiles)
    while not np.isnan(boxes).all():
        try:
            _cells_around(reader, tiles, boxes, resolution, points)
            return
        except ValueError:
            outermost = set(np.nanargmax(boxes * OUTWARD, axis=0).tolist())
            if outermost <= measured:
                raise
        for number in outermost - measured:
            chunks = reader.chunks(tiles[number])
            box = Bounds.around(Bounds.of(chunk.points, is_usable(chunk)) for chunk in chunks)
            boxes[number] = box or np.nan
        measured |= outermost


def cells_of_survey(
    reader: TileReader, tiles: list[Tile], censuses: list[Census], resolution: float
) -> Cells:
    boxes = as_boxes(census.box for census in censuses)
    if np.isnan(boxes).all():
        raise ValueError("no tile has a finite point that is neither withheld nor noise")
    points = sum(census.points for census in censuses)
    return _cells_around(reader, tiles, boxes, resolution, points)


def _cells_around(
    reader: TileReader, tiles: list[Tile], boxes: np.ndarray, resolution: float, points: int
) -> Cells:
    try:
        dtype = reader.schema.points.dtype
        return Cells.holding(union(boxes), resolution, points, dtype, in_file=True)
    except ValueError as error:
        middle = np.nanmedian(boxes.reshape(-1, 2), axis=0)
        furthest = np.nanargmax(np.abs(boxes - np.tile(middle, 2)).max(axis=1))
        raise ValueError(f"{error}. {tiles[furthest].path} reaches furthest out") from None
