"""Turning each point's value into a colour, with what a legend needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb

from voxlens.cloud import Meaning, meaning_of
from voxlens.display import Scale, ScaleRequest
from voxlens.inspection import magnitudes, missing_rows
from voxlens.plot._style import colormap_of

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
CATEGORY_COLORS = (
    *("#332288", "#ddcc77", "#117733", "#cc6677", "#88ccee"),
    *("#882255", "#44aa99", "#999933", "#aa4499"),
)
NO_VALUE = "#b8bec6"
# The classes that the LAS 1.4 specification names, each with a colour that is the same in any file.
LAS_CLASSES = {
    0: ("never classified", "#6b7785"),
    1: ("unclassified", "#9aa5b1"),
    2: ("ground", "#a6761d"),
    3: ("low vegetation", "#b2df8a"),
    4: ("medium vegetation", "#5aae61"),
    5: ("high vegetation", "#116633"),
    6: ("building", "#cc3311"),
    7: ("low noise", "#ee3377"),
    9: ("water", "#0077bb"),
    10: ("rail", "#663311"),
    11: ("road surface", "#444444"),
    13: ("wire guard", "#eecc66"),
    14: ("wire conductor", "#ee9900"),
    15: ("transmission tower", "#332288"),
    16: ("wire connector", "#44aa99"),
    17: ("bridge deck", "#88ccee"),
    18: ("high noise", "#882255"),
}
ERROR_COLORMAP = "magma_r"


@dataclass(frozen=True)
class Coloring:
    """The points' colours, and how to read them.

    Attributes:
        rgb: (n, 3) uint8.
        colormap: the name of a scale's Matplotlib colour map.
        limits: the values at the two ends of a scale. None if the colours are no scale.
        clipped: whether any value lies below the scale, and whether any lies above it.
        swatches: the colour of each category, by its name.
        key: explains colours that are neither a scale nor listed categories.
        center: the value in the middle of a scale, if one was asked for.
    """

    rgb: np.ndarray
    colormap: str = ""
    limits: tuple[float, float] | None = None
    clipped: tuple[bool, bool] = (False, False)
    swatches: dict[str, str] = field(default_factory=dict)
    key: str = ""
    center: float | None = None


def color_points(
    name: str,
    values: np.ndarray,
    colormap: str = "viridis",
    rows: Any = slice(None),
    no_data: np.ndarray | None = None,
) -> Coloring:
    """Colour some `rows` of the values. A legend of LAS classes lists the other rows' too."""
    shown = values[rows]
    known = ~missing_rows(shown, no_data)
    shown = shown if known.all() else shown[known]
    if name.lower() == "classification" and values.ndim == 1 and values.dtype.kind in "iu":
        classes = np.unique(values)
        if 0 < len(classes) <= 256:
            return _with_gaps(_classes(classes, shown), known)
    return _with_gaps(_by_meaning(name, shown, colormap), known)


def color_on_scale(
    values: np.ndarray, colormap: str, request: ScaleRequest, no_data: np.ndarray | None = None
) -> Coloring:
    """Colour numbers by their size, whatever they mean. A vector goes by its length."""
    known = ~missing_rows(values, no_data)
    sizes = magnitudes(values) if values.ndim > 1 else values
    known &= np.isfinite(sizes)
    return _with_gaps(_scale(sizes[known], colormap, request), known)


def _with_gaps(coloring: Coloring, known: np.ndarray) -> Coloring:
    """Extend the colours of the `known` rows to all rows. The others are grey."""
    if known.all():
        return coloring
    rgb = np.tile(_rgb(NO_VALUE), (len(known), 1))
    rgb[known] = coloring.rgb
    return replace(coloring, rgb=rgb, swatches=coloring.swatches | {"no value": NO_VALUE})


def _by_meaning(name: str, values: np.ndarray, colormap: str) -> Coloring:
    if values.ndim > 1:
        if name == "colors" and values.shape[1:] in ((3,), (4,)):
            return Coloring(_photo(values[:, :3]))
        if name == "normals" and values.shape[1:] in ((3,), (4,)):
            return Coloring(_photo(np.abs(values[:, :3])), key="red along x, green y, blue z")
        values = magnitudes(values)
    if values.dtype.kind not in "iuf" or meaning_of(name, values) is Meaning.LABEL:
        return _categories(values)
    return color_on_scale(values, colormap, ScaleRequest())


def _rgb(color: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(color[1:]), np.uint8)


def _photo(values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values.astype(np.float32), posinf=0).clip(0)
    brightest = values.max(initial=0)
    # LAS keeps colours in 16 bits, but many writers fill only the low 8. A blend of whites
    # can round to just above white.
    full = next((top for top in (1, 255, 65535) if brightest <= 1.001 * top), brightest)
    return (values * (255 / full)).clip(0, 255).round().astype(np.uint8)


def _classes(classes: np.ndarray, values: np.ndarray) -> Coloring:
    swatches = {}
    for code in classes.tolist():
        name, color = LAS_CLASSES.get(code, ("", CATEGORY_COLORS[code % len(CATEGORY_COLORS)]))
        swatches[f"{code} {name}".strip()] = color
    table = np.array([_rgb(color) for color in swatches.values()])
    return Coloring(table[np.searchsorted(classes, values)], swatches=swatches)


def _categories(values: np.ndarray) -> Coloring:
    kinds, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(CATEGORY_COLORS)])
    table = np.tile(_rgb(NO_VALUE), (len(kinds), 1))
    swatches = {}
    for kind, color in zip(commonest, CATEGORY_COLORS, strict=False):
        table[kind], swatches[str(kinds[kind])] = _rgb(color), color
    if len(kinds) > len(commonest):
        swatches[f"{len(kinds) - len(commonest):,} others"] = NO_VALUE
    return Coloring(table[codes], swatches=swatches)


def _scale(values: np.ndarray, colormap: str, request: ScaleRequest) -> Coloring:
    scale = request.fitted(values) if values.size else Scale(0, 0)
    colors = ramp(colormap)
    rgb = colors.take(scale.shades(values), axis=0)
    if scale.low == scale.high:
        only = {f"{value:.12g}": f"#{colors[128].tobytes().hex()}" for value in values[:1]}
        return Coloring(rgb, swatches=only)
    return Coloring(rgb, colormap, (scale.low, scale.high), scale.clipped, center=scale.center)


def ramp(colormap: str) -> np.ndarray:
    """Return a scale's 256 colours. The error scale omits its palest, which vanish on white."""
    start = 0.06 if colormap == ERROR_COLORMAP else 0
    return colormap_of(colormap)(np.linspace(start, 1, 256), bytes=True)[:, :3]


def verdicts(
    wrong: np.ndarray, names: tuple[str, str] = ("right", "wrong"), color: str = "#d55e00"
) -> Coloring:
    """Colour a mask, or values of 0, 1 and NaN. `names` are for 0 and 1, and `color` is for 1."""
    swatches = dict(zip(names, ("#9db7cc", color), strict=True))
    table = np.array([_rgb(color) for color in swatches.values()])
    known = ~missing_rows(wrong)
    return _with_gaps(Coloring(table[wrong[known].astype(np.intp)], swatches=swatches), known)


def cluster_colors(labels: np.ndarray) -> Coloring:
    """Colour clusters by hues a golden angle apart, which never repeat. Noise, -1, is grey."""
    numbers = np.arange(labels.max(initial=0) + 1)
    hsv = np.c_[
        (0.58 + 0.381966 * numbers) % 1, 0.8 - 0.15 * (numbers % 3), 0.9 - 0.2 * (numbers % 2)
    ]
    table = np.vstack([(255 * hsv_to_rgb(hsv)).astype(np.uint8), _rgb(NO_VALUE)])
    return Coloring(table[labels], swatches={"noise": NO_VALUE}, key="a colour for each")
