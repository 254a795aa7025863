"""Colours as bytes."""

from collections.abc import Callable

import numpy as np

NO_VALUE = "#b8bec6"
_ROWS_IN_CACHE = 32_768


def rgb_of(color: str) -> np.ndarray:
    """Return the three bytes of `"#rrggbb"`."""
    return np.frombuffer(bytes.fromhex(color[1:]), np.uint8)


def hex_of(rgb: np.ndarray) -> str:
    return f"#{rgb.tobytes().hex()}"


def painted(values: np.ndarray, paint: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return `paint(values)` as (n, 3) uint8. By stretches, its temporaries stay in the cache."""
    rgb = np.empty((len(values), 3), np.uint8)
    for start in range(0, len(values), _ROWS_IN_CACHE):
        rgb[start : start + _ROWS_IN_CACHE] = paint(values[start : start + _ROWS_IN_CACHE])
    return rgb


def photo_colors(colors: np.ndarray) -> np.ndarray:
    """Convert (n, 3) colours to bytes, whether their white is 1, 255 or 65535. NaN is black."""
    brightest = float(colors.max(initial=0))
    if not np.isfinite(brightest):
        colors = np.nan_to_num(colors, posinf=0)
        brightest = float(colors.max())
    # LAS keeps colours in 16 bits, but many writers fill only the low 8. A blend of whites
    # can round to just above white.
    white = next((top for top in (1, 255, 65535) if brightest <= 1.001 * top), brightest)
    if colors.dtype == np.uint8 and white == 255:
        return colors.copy()

    def paint(some: np.ndarray) -> np.ndarray:
        levels = np.multiply(some, 255 / white, dtype=np.result_type(some, np.float32))
        return np.rint(levels.clip(0, 255, out=levels), out=levels)

    return painted(colors, paint)
