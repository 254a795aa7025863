"""Finding what stands out of a grid of heights, by opening it with ever wider octagons."""

import itertools
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_BLOCK = 512  # cells along an edge, so that a block's few arrays stay in the processor's cache
_MOST_THREADS = 8
_GAP = 5  # the radius of a gap in the data that still counts as surveyed
_CROSSES = 2 - math.sqrt(2)  # their share among 3 x 3 squares that add up to a regular octagon


def standing_out(heights: np.ndarray, slope: float, widest: int) -> np.ndarray:
    """For each cell, the least radius at which it falls by over `slope * radius`; 0 for none.

    An opening of radius r lowers whatever is narrower than 2r + 1 cells. A hill sinks a little at
    each radius, but a thing with walls falls all at once (Pingel, Clarke and McBride's SMRF).
    Empty cells are NaN and take no part, so no height has to be made up for them.
    """
    found, halo = np.zeros(heights.shape, np.uint16), 2 * widest + 2 * _GAP
    spans = (_spans(length, max(_BLOCK, 4 * halo)) for length in heights.shape)

    def fill(place: tuple[tuple[int, int], ...]) -> None:
        (top, bottom), (left, right) = place
        above, beside = min(top, halo), min(left, halo)
        block = heights[top - above : bottom + halo, left - beside : right + halo]
        inner = _in_block(block, slope, widest)[above:, beside:]
        found[top:bottom, left:right] = inner[: bottom - top, : right - left]

    setting = os.environ.get("VOXLENS_NUM_THREADS", "")
    threads = (int(setting) if setting.isdecimal() else 0) or os.cpu_count() or 1
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        list(pool.map(fill, itertools.product(*spans)))
    return found


def highest_around(heights: np.ndarray, radius: int) -> np.ndarray:
    """In the square around each cell. Empty cells are -inf."""
    padded = np.pad(heights, radius, constant_values=-np.inf)
    _sweep(np.maximum, padded.ravel(), radius, (1, padded.shape[1]))
    return padded[radius:-radius, radius:-radius]


def _spans(length: int, most: int) -> list[tuple[int, int]]:
    parts = math.ceil(length / most)
    return list(itertools.pairwise(length * part // parts for part in range(parts + 1)))


def _in_block(heights: np.ndarray, slope: float, widest: int) -> np.ndarray:
    """On one flat array, whose empty margin keeps the rows apart."""
    margin = max(widest, 2 * _GAP)
    padded = np.pad(heights, margin, constant_values=np.nan)
    last, width = padded.ravel(), padded.shape[1]
    empty, straight, slanted = np.isnan(last), (1, width), (width - 1, width + 1)
    eroded = np.where(empty, np.inf, last)
    # An octagon that stood in a lake, or beyond the survey, would hold up any roof that it touched.
    surveyed = _sweep(np.minimum, _sweep(np.maximum, ~empty, _GAP, straight), _GAP, straight)
    ceiling = np.where(surveyed, np.float32(np.inf), np.float32(-np.inf))
    occupied, standing, kept = ~empty, np.ones(len(last), bool), np.zeros(len(last), np.uint16)
    crosses = 0
    for radius in range(1, widest + 1):
        if round(radius * _CROSSES) > crosses:
            crosses += 1
            _cross(np.minimum, eroded, width)
        else:
            _sweep(np.minimum, eroded, 1, straight)
        opened = _sweep(np.maximum, np.minimum(eroded, ceiling), radius - crosses, straight)
        _sweep(np.maximum, opened, crosses // 2, slanted)
        if crosses % 2:
            _cross(np.maximum, opened, width)
        with np.errstate(invalid="ignore"):
            standing &= np.subtract(last, opened, out=last) <= slope * radius
        kept += standing
        last = opened
    fallen_at = (kept + 1) * (occupied & ~standing)
    return fallen_at.reshape(padded.shape)[margin:-margin, margin:-margin]


def _sweep(extreme: np.ufunc, flat: np.ndarray, radius: int, strides: tuple) -> np.ndarray:
    """In place, the extreme within `radius` steps along each stride. A pass doubles the span."""
    swept = flat
    for stride in strides:
        span = 1
        while step := min(span, 2 * radius + 1 - span):
            swept = extreme(swept[: -step * stride], swept[step * stride :])
            span += step
    flat[radius * sum(strides) :][: len(swept)] = swept
    return flat


def _cross(extreme: np.ufunc, flat: np.ndarray, width: int) -> None:
    """In place, the extreme of each cell and the four beside it."""
    around = extreme(flat[: -2 * width], flat[2 * width :])
    extreme(around, flat[width - 1 : -width - 1], out=around)
    extreme(around, flat[width + 1 : 1 - width], out=around)
    extreme(around, flat[width:-width], out=flat[width:-width])
