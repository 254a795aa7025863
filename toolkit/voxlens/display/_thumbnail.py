"""A small picture of a cloud, drawn with NumPy, since importing Matplotlib takes too long."""

import io
import math
from typing import NamedTuple

import numpy as np

from voxlens.display._colors import NO_VALUE, photo_colors, rgb_of
from voxlens.display._sampling import sample_rows
from voxlens.display._scale import ScaleRequest
from voxlens.display._views import View, nearest_in_pixels

WIDTH, HEIGHT = 300, 220  # at most
MOST_DRAWN = 200_000
_BORDER, _LEAST_SIDE, _WIDEST_DOT = 6, 48, 5
# The picture brings its own backdrop, since a page may be as white or as black as the points.
_BACKDROP, _PATH = "#2b3440", "#ff7043"
# Viridis without its darkest fifth, which would vanish on the backdrop.
_HEIGHTS = ("#414487", "#2f6c8e", "#21918c", "#2fb47c", "#7ad151", "#fde725")
_MOST_BYTES = 22_000  # 30 kB as text in a notebook
_PALETTE_SIZES = (128, 48, 24, 12, 5)
_SAMPLED_FOR_PALETTE = 4000
# A stray is beyond the box of all but these percentiles, by more than this share of its size.
_CORE, _MARGIN = (2, 98), 0.3


class Thumbnail(NamedTuple):
    """A PNG, and what it shows in words."""

    png: bytes
    width: int
    height: int
    caption: str


def thumbnail(
    points: np.ndarray,
    up: str,
    colors: np.ndarray | None = None,
    voxel_size: np.ndarray | None = None,
    path: np.ndarray | None = None,
) -> Thumbnail:
    """Draw some finite float64 points, whose axes have one unit. There must be at least one.

    Args:
        up: as for `View.of`.
        colors: (n, 3). By default the points are coloured by z.
        voxel_size: for each axis, if the points are the centres of voxels.
        path: places to join by a line, in front of the points.
    """
    points = points.clip(-1e150, 1e150)  # so that no difference overflows
    is_near = _is_near_the_rest(points)
    points, colors = points[is_near], None if colors is None else colors[is_near]
    view = View.of(points, up)
    order = view.far_to_near(points)
    points, colors = points[order], None if colors is None else colors[order]

    on_path = np.empty((0, 3)) if path is None else _along(path)
    flat = np.vstack([each[:, view.axes] for each in (points, on_path)])
    cell = 0.0 if voxel_size is None else float(voxel_size[view.axes].max())
    pixels, pixel = _in_pixels(flat if view.grows_down else flat * (1, -1), cell)
    if voxel_size is not None and cell > pixel:
        dot = np.ceil(voxel_size[view.axes] / pixel).astype(int)
    else:
        dot = np.full(2, _dot_to_cover(pixels[: len(points)]))
    nearest = nearest_in_pixels(pixels, *dot.tolist())

    spare = [max(_BORDER, (_LEAST_SIDE - side) // 2) for side in nearest.shape]
    nearest = np.pad(nearest, [(each, each) for each in spare], constant_values=-1)
    is_path = nearest >= len(points)
    covered = (nearest >= 0) & ~is_path
    rgb = _colors(points, colors)[nearest[covered]]
    if colors is None:
        nearness = np.full(nearest.shape, np.nan)
        nearness[covered] = view.nearness(points)[nearest[covered]] / pixel
        rgb = (rgb * _light(nearness)[covered, None]).astype(np.uint8)
    caption = _caption(view, up, points.shape[1], colors is not None, bool(is_near.all()))
    height, width = covered.shape
    return Thumbnail(_png(covered, rgb, is_path), width, height, caption)


def _is_near_the_rest(points: np.ndarray) -> np.ndarray:
    low, high = np.percentile(points, _CORE, axis=0, method="nearest")
    if not (margin := _MARGIN * (high - low).max()):
        return np.ones(len(points), bool)
    return ((low - margin <= points) & (points <= high + margin)).all(axis=1)


def _along(path: np.ndarray) -> np.ndarray:
    """Return places along a path, close enough together to look like a line."""
    travelled = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    steps = np.linspace(0, travelled[-1], 10 * WIDTH)
    return np.column_stack([np.interp(steps, travelled, column) for column in path.T])


def _in_pixels(flat: np.ndarray, cell: float) -> tuple[np.ndarray, float]:
    """Return each place's column and row, and a pixel's side. There is room for a cell at each."""
    flat = flat - flat.min(axis=0)
    room = np.array([WIDTH, HEIGHT]) - 2 * _BORDER - _WIDEST_DOT
    pixel = float(((flat.max(axis=0) + cell) / room).max()) or 1.0
    return (flat / pixel).astype(int), pixel


def _dot_to_cover(pixels: np.ndarray) -> int:
    """Return the width of dots that would about cover the part of the picture that has points."""
    block = 2 * _WIDEST_DOT
    area = block**2 * np.count_nonzero(np.bincount((pixels // block) @ (1, WIDTH)))
    return min(math.ceil(1.3 * math.sqrt(area / len(pixels))), _WIDEST_DOT)


def _colors(points: np.ndarray, colors: np.ndarray | None) -> np.ndarray:
    if colors is not None:
        return np.where(
            np.isnan(colors).any(axis=1)[:, None], rgb_of(NO_VALUE), photo_colors(colors)
        )
    heights = points[:, 2] if points.shape[1] == 3 else np.zeros(len(points))
    anchors = np.array([rgb_of(color) for color in _HEIGHTS])
    places = np.linspace(0, 255, len(anchors))
    ramp = np.column_stack([np.interp(np.arange(256), places, each) for each in anchors.T])
    return ramp.astype(np.uint8)[ScaleRequest().fitted(heights).shades(heights)]


def _light(nearness: np.ndarray) -> np.ndarray:
    """Darken each pixel by how far it lies behind those beside it. NaN is an empty pixel."""
    around = np.pad(nearness, 1, constant_values=np.nan)
    beside = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    behind = np.fmax(np.array(beside) - nearness, 0).sum(axis=0)
    return 0.55 + 0.45 / (1 + behind / 12)


def _png(covered: np.ndarray, rgb: np.ndarray, is_path: np.ndarray) -> bytes:
    """Encode the colours of the covered pixels, with as large a palette as keeps the file small."""
    from PIL import Image  # here, since `import voxlens` loads only NumPy

    fixed = [*rgb_of(_BACKDROP).tolist(), *rgb_of(_PATH).tolist()]
    some = rgb[sample_rows(len(rgb), _SAMPLED_FOR_PALETTE)]  # choosing from all is slow
    indices = is_path.astype(np.uint8)
    for size in _PALETTE_SIZES:
        palette = []
        if len(rgb):
            chosen = Image.fromarray(some[None]).quantize(size, Image.Quantize.MEDIANCUT)
            reduced = Image.fromarray(rgb[None]).quantize(palette=chosen, dither=Image.Dither.NONE)
            indices[covered] = np.asarray(reduced)[0] + 2
            palette = chosen.getpalette() or []
        image, file = Image.fromarray(indices), io.BytesIO()
        image.putpalette(fixed + palette)
        image.save(file, "png")
        if file.tell() <= _MOST_BYTES:
            break
    return file.getvalue()


def _caption(view: View, up: str, dims: int, has_colors: bool, is_whole: bool) -> str:
    if dims == 2:
        parts = ["in x and y"]
    elif up == "-y":
        parts = ["as the camera saw it"]
    elif view.vertical == 1:
        parts = ["from above"]
    else:
        parts = [f"from the side, in {'xy'[view.horizontal]} and z"]
    if has_colors:
        parts.append("in its own colours")
    elif dims == 3:
        parts.append("coloured by depth" if up == "-y" else "coloured by height")
    if not is_whole:
        parts.append("without the outermost points")
    return ", ".join(parts)
