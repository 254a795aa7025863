"""Turning each point's value into a colour, with what a legend needs."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb

from voxlens.cloud import Meaning, is_missing, named_meaning, plain_name
from voxlens.display import (
    NO_VALUE,
    Scale,
    ScaleRequest,
    hex_of,
    painted,
    photo_colors,
    rgb_of,
    sample_rows,
)
from voxlens.inspection import magnitudes, missing_rows
from voxlens.jobs import Layer
from voxlens.plot._labels import (
    NO_LABEL,
    Census,
    as_integers,
    is_named_as_label,
    layer_saved_as,
    look_like_labels,
)
from voxlens.plot._style import VERMILION, colormap_of

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
CATEGORY_COLORS = (
    *("#332288", "#ddcc77", "#117733", "#cc6677", "#88ccee"),
    *("#882255", "#44aa99", "#999933", "#aa4499"),
)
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
_HUES = 4096
_SAMPLED = 20_000


@dataclass(frozen=True)
class Coloring:
    """The points' colours, and how to read them.

    Attributes:
        rgb: (n, 3) uint8.
        colormap: the name of a scale's Matplotlib colour map.
        limits: the values at the two ends of a scale. None if the colours are no scale.
        clipped: whether any value lies below the scale, and whether any lies above it.
        swatches: the colour of each category, by its name.
        key: explains colours that are no scale, and that the swatches do not list in full.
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
    """Colour some `rows` of the values by what they mean. `name` is empty if they have none.

    A label has one colour whichever rows are shown, and the legend covers the other rows' too.
    """
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
        no_data = None if no_data is None else no_data[0]
    if values.ndim > 1:
        coloring = _vectors(name, values, rows, no_data)
        if coloring is None and values.dtype.kind not in "biufc":
            return color_points(name, magnitudes(values), colormap, rows)
    else:
        coloring = _labels(name, values, rows, no_data)
    return coloring or color_on_scale(values[rows], colormap, ScaleRequest(), no_data)


def color_on_scale(
    values: np.ndarray,
    colormap: str = "viridis",
    request: ScaleRequest = ScaleRequest(),  # noqa: B008 (it is a tuple)
    no_data: np.ndarray | None = None,
) -> Coloring:
    """Colour numbers by their size, whatever they mean. A vector goes by its length."""
    values, known = _known(values, no_data)
    if values.ndim > 1 or values.dtype.kind == "c":
        values = magnitudes(values)
    values = np.ascontiguousarray(values)  # a column of points is read three times faster so
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        return _with_gaps(_with_gaps(_scale(values[finite], colormap, request), finite), known)
    return _with_gaps(_scale(values, colormap, request), known)


def _known(values: np.ndarray, no_data: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that have a value, and their mask, or None if that is all of them."""
    if not is_missing(values, no_data).any():
        return values, None
    known = ~missing_rows(values, no_data)
    return values[known] if values.ndim == 1 else values.compress(known, axis=0), known


def _with_gaps(coloring: Coloring, known: np.ndarray | None) -> Coloring:
    """Extend the colours of the `known` rows to all rows. The others are grey."""
    if known is None:
        return coloring
    # With a colour as one item, a mask copies whole runs of them.
    rgb = np.full(len(known), rgb_of(NO_VALUE).view("V3")[0])
    rgb[known] = coloring.rgb.view("V3")[:, 0]
    swatches = coloring.swatches | {"no value": NO_VALUE}
    return replace(coloring, rgb=rgb.view(np.uint8).reshape(-1, 3), swatches=swatches)


def _vectors(
    name: str, values: np.ndarray, rows: Any, no_data: np.ndarray | None
) -> Coloring | None:
    """Draw colours and normals as colours. Return None for any other vectors."""
    if values.shape[1:] not in ((3,), (4,)) or values.dtype.kind not in "biuf":
        return None
    name = name or _name_for_vectors(values)
    is_direction = named_meaning(name) is Meaning.DIRECTION
    if not is_direction and plain_name(name) != "colors":
        return None
    shown, known = _known(values[rows], no_data)
    if is_direction:
        normals = Coloring(photo_colors(np.abs(shown[:, :3])), key="red along x, green y, blue z")
        return _with_gaps(normals, known)
    return _with_gaps(Coloring(photo_colors(shown[:, :3])), known)


def _name_for_vectors(values: np.ndarray) -> str:
    """Return "colors" or "normals" if unnamed vectors can be those, and else nothing."""
    sample = values[sample_rows(len(values), _SAMPLED)].astype(np.float64)
    sample = sample[np.isfinite(sample).all(axis=1)]
    least, most = sample.min(initial=0), sample.max(initial=0)
    if least >= 0 and most <= 65535 and (sample == sample.round()).all():
        return "colors"
    lengths = np.linalg.norm(sample.clip(-2, 2), axis=1)
    # Some programs give a zero where they find no normal.
    if values.shape[1] == 3 and np.allclose(lengths[lengths > 0], 1, atol=0.01):
        return "normals"
    return "colors" if least >= 0 and most <= 1.001 else ""


def _labels(
    name: str, values: np.ndarray, rows: Any, no_data: np.ndarray | None
) -> Coloring | None:
    """Give each label its colour. Return None if the values are measurements."""
    kind, is_named = values.dtype.kind, is_named_as_label(name)
    if kind == "c" or (kind == "f" and not is_named) or (kind in "iu" and is_named is False):
        return None
    labels, known = _known(values, no_data)
    if kind in "iuf":
        if (integers := as_integers(labels)) is None:
            return None
        labels = integers
    elif kind == "b":
        labels = labels.astype(np.uint8)
    census = Census.of(labels)
    if kind in "iu" and not is_named and not look_like_labels(labels, census):
        return None

    layer = layer_saved_as(name)
    if layer and not layer.is_cluster:
        if not np.isin(census.kinds, (0, 1)).all():
            return None if kind in "iuf" else color_points("", values, rows=rows)
        return layer_colors(layer, values[rows], no_data)
    if kind == "b":
        palette = _categories(census._replace(kinds=census.kinds.astype(bool)))
    elif kind not in "iuf":
        palette = _categories(census)
    elif plain_name(name) == "classification" and len(census.kinds) <= 256:
        palette = _classes(census)
    else:
        palette = _numbers(census, are_clusters=layer is not None)
    if not (isinstance(rows, slice) and rows == slice(None)):
        shown, known = _known(values[rows], no_data)
        labels = shown.astype(labels.dtype, copy=False)
    return _with_gaps(replace(palette, rgb=census.colors_of(labels, palette.rgb)), known)


# These three colour the kinds of a census, and not the points.


def _classes(census: Census) -> Coloring:
    swatches = {}
    for code in census.kinds.tolist():
        name, color = LAS_CLASSES.get(code, ("", CATEGORY_COLORS[code % len(CATEGORY_COLORS)]))
        swatches[f"{code} {name}".strip()] = NO_VALUE if code == NO_LABEL else color
    return Coloring(_table(swatches.values()), swatches=swatches)


def _categories(census: Census) -> Coloring:
    """Colour the commonest kinds. The others are grey."""
    listed = census.commonest(len(CATEGORY_COLORS))
    rgb = np.tile(rgb_of(NO_VALUE), (len(census.kinds), 1))
    rgb[listed] = _table(CATEGORY_COLORS[: len(listed)])
    swatches = {str(census.kinds[place]): hex_of(rgb[place]) for place in listed}
    if others := len(census.kinds) - len(listed):
        swatches[f"{others:,} others"] = NO_VALUE
    return Coloring(rgb, swatches=swatches)


def _numbers(census: Census, are_clusters: bool) -> Coloring:
    """Give every number a colour, and list the commonest. -1 is grey."""
    is_label = census.kinds != NO_LABEL
    labels = Census(census.kinds[is_label], census.counts[is_label])
    if are_clusters or len(labels.kinds) > len(CATEGORY_COLORS):
        colors = _hues()[labels.kinds.astype(np.int64) % _HUES]
    elif ((labels.kinds >= 0) & (labels.kinds < len(CATEGORY_COLORS))).all():
        colors = _table(CATEGORY_COLORS)[labels.kinds]  # the same in every chart
    else:
        colors = _table(CATEGORY_COLORS)[: len(labels.kinds)]
    rgb = np.tile(rgb_of(NO_VALUE), (len(census.kinds), 1))
    rgb[is_label] = colors
    listed = labels.commonest(len(CATEGORY_COLORS))
    swatches = {str(labels.kinds[place]): hex_of(colors[place]) for place in listed}
    if not is_label.all():
        swatches["noise" if are_clusters else "none (-1)"] = NO_VALUE
    key = f"a colour for each of {len(colors):,}" if len(colors) > len(listed) else ""
    return Coloring(rgb, swatches=swatches, key=key)


@functools.cache
def _hues() -> np.ndarray:
    """Return colours whose hues are a golden angle apart, so that close numbers look unlike."""
    numbers = np.arange(_HUES)
    hsv = np.c_[
        (0.58 + 0.381966 * numbers) % 1, 0.8 - 0.15 * (numbers % 3), 0.9 - 0.2 * (numbers % 2)
    ]
    return (255 * hsv_to_rgb(hsv)).astype(np.uint8)


def _table(colors: Iterable[str]) -> np.ndarray:
    return np.array([rgb_of(color) for color in colors], np.uint8).reshape(-1, 3)


def _scale(values: np.ndarray, colormap: str, request: ScaleRequest) -> Coloring:
    scale = request.fitted(values) if values.size else Scale(0, 0)
    colors = ramp(colormap)
    rgb = painted(values, lambda some: colors.take(scale.shades(some), axis=0))
    if scale.low == scale.high:
        return Coloring(rgb, swatches={f"{only:.12g}": hex_of(colors[128]) for only in values[:1]})
    return Coloring(rgb, colormap, (scale.low, scale.high), scale.clipped, center=scale.center)


def ramp(colormap: str) -> np.ndarray:
    """Return a scale's 256 colours. The error scale omits its palest, which vanish on white."""
    start = 0.06 if colormap == ERROR_COLORMAP else 0
    return colormap_of(colormap)(np.linspace(start, 1, 256), bytes=True)[:, :3].copy()


def verdicts(
    wrong: np.ndarray,
    names: tuple[str, str] = ("right", "wrong"),
    color: str = VERMILION,
    no_data: np.ndarray | None = None,
) -> Coloring:
    """Colour a mask, or values of 0, 1 and NaN. `names` are for 0 and 1, and `color` is for 1."""
    swatches = dict(zip(names, ("#9db7cc", color), strict=True))
    table, (wrong, known) = _table(swatches.values()), _known(wrong, no_data)
    rgb = painted(wrong, lambda some: table.take(some.astype(np.intp), axis=0))
    return _with_gaps(Coloring(rgb, swatches=swatches), known)


def layer_colors(layer: Layer, mask: np.ndarray, no_data: np.ndarray | None = None) -> Coloring:
    """Colour a job's mask, with the job's names for false and true."""
    return verdicts(mask, layer.mask_names, layer.mask_color or VERMILION, no_data)


def cluster_colors(labels: np.ndarray, rows: Any = slice(None)) -> Coloring:
    """Colour some `rows` by their clusters. Noise, -1, is grey."""
    census = Census.of(labels)
    palette = _numbers(census, are_clusters=True)
    return replace(palette, rgb=census.colors_of(labels[rows], palette.rgb))
