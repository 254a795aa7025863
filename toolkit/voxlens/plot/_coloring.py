"""From a value at each point to a colour, with what a legend needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import hsv_to_rgb

from voxlens.cloud import Meaning, meaning_of
from voxlens.inspection import magnitudes, missing_rows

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
    """`rgb` is (n, 3) uint8. A scale has `limits`, categories have `swatches`, photos neither."""

    rgb: np.ndarray
    colormap: str = ""
    limits: tuple[float, float] | None = None
    clipped: tuple[bool, bool] = (False, False)
    swatches: dict[str, str] = field(default_factory=dict)
    key: str = ""  # how to read colours that neither of those explains


def color_points(
    name: str,
    values: np.ndarray,
    colormap: str = "viridis",
    rows: Any = slice(None),
    no_data: np.ndarray | None = None,
) -> Coloring:
    """The colours of some `rows`. A legend of classes also has those that the rows lack."""
    shown = values[rows]
    known = ~missing_rows(shown, no_data)
    shown = shown if known.all() else shown[known]
    if name.lower() == "classification" and values.ndim == 1 and values.dtype.kind in "iu":
        classes = np.unique(values)
        if 0 < len(classes) <= 256:
            return _with_gaps(_classes(classes, shown), known)
    return _with_gaps(_by_meaning(name, shown, colormap), known)


def _with_gaps(coloring: Coloring, known: np.ndarray) -> Coloring:
    """From the colours of the `known` rows to those of all."""
    if known.all():
        return coloring
    rgb = np.tile(_bytes(NO_VALUE), (len(known), 1))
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
    finite = np.isfinite(values)
    return _with_gaps(_scale(values[finite].astype(np.float64), colormap), finite)


def _bytes(color: str) -> np.ndarray:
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
    table = np.array([_bytes(color) for color in swatches.values()])
    return Coloring(table[np.searchsorted(classes, values)], swatches=swatches)


def _categories(values: np.ndarray) -> Coloring:
    kinds, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(CATEGORY_COLORS)])
    table = np.tile(_bytes(NO_VALUE), (len(kinds), 1))
    swatches = {}
    for kind, color in zip(commonest, CATEGORY_COLORS, strict=False):
        table[kind], swatches[str(kinds[kind])] = _bytes(color), color
    if len(kinds) > len(commonest):
        swatches[f"{len(kinds) - len(commonest):,} others"] = NO_VALUE
    return Coloring(table[codes], swatches=swatches)


def _scale(values: np.ndarray, colormap: str) -> Coloring:
    if not values.size or values.min() == values.max():
        rgb = ramp(colormap)[128]
        swatches = {f"{value:.12g}": f"#{rgb.tobytes().hex()}" for value in values[:1]}
        return Coloring(np.tile(rgb, (len(values), 1)), swatches=swatches)
    least, most = values.min(), values.max()
    # A few strays would otherwise squeeze everything else into one colour.
    low, high = np.percentile(values, (0.5, 99.5), method="nearest")
    if low == high:
        low, high = least, most
    # Halved, since the span of two doubles may be beyond a double.
    shades = (values.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2)
    rgb = ramp(colormap).take((shades * 255).astype(np.uint8), axis=0)
    return Coloring(rgb, colormap, (float(low), float(high)), (least < low, most > high))


def ramp(colormap: str) -> np.ndarray:
    """(256, 3) uint8. The palest end of an error scale is cut, as it would vanish on white."""
    start = 0.06 if colormap == ERROR_COLORMAP else 0
    return matplotlib.colormaps[colormap](np.linspace(start, 1, 256), bytes=True)[:, :3]


def verdicts(
    wrong: np.ndarray, names: tuple[str, str] = ("right", "wrong"), color: str = "#d55e00"
) -> Coloring:
    """Of a mask, or of 0, 1 and NaN. The second name is for what stands out."""
    swatches = dict(zip(names, ("#9db7cc", color), strict=True))
    table = np.array([_bytes(color) for color in swatches.values()])
    known = ~missing_rows(wrong)
    return _with_gaps(Coloring(table[wrong[known].astype(np.intp)], swatches=swatches), known)


def cluster_colors(labels: np.ndarray) -> Coloring:
    """Hues a golden angle apart, so that there is one for each of any number of clusters."""
    numbers = np.arange(labels.max(initial=0) + 1)
    hsv = np.c_[
        (0.58 + 0.381966 * numbers) % 1, 0.8 - 0.15 * (numbers % 3), 0.9 - 0.2 * (numbers % 2)
    ]
    table = np.vstack([(255 * hsv_to_rgb(hsv)).astype(np.uint8), _bytes(NO_VALUE)])
    return Coloring(table[labels], swatches={"noise": NO_VALUE}, key="a colour for each")
